"""Correct rounding and fused multiply-add, from exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np


def _round(fraction, precision, highest_exponent):
    size = abs(Fraction(fraction))
    if size == 0:
        return 0.0
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    if size < Fraction(2) ** exponent:
        exponent -= 1
    step = Fraction(2) ** (max(exponent, 1 - highest_exponent) - precision + 1)
    rounded = round(size / step) * step  # Python rounds ties to even.
    result = math.inf if rounded >= 2 ** (highest_exponent + 1) else float(rounded)
    return -result if fraction < 0 else result


def round32(fraction):
    """The nearest float32, ties to even. Zero gives +0, and a negative value that underflows gives -0."""
    return np.float32(_round(fraction, 24, 127))


def round64(fraction):
    """Like `round32`, for float64."""
    return np.float64(_round(fraction, 53, 1023))


def _fma(a, b, c, rounding):
    a, b, c = float(a), float(b), float(c)
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c  # The product is a zero, an infinity or NaN, so nothing rounds.
    if not math.isfinite(c):
        return c
    return rounding(Fraction(a) * Fraction(b) + Fraction(c))


def fma32(a, b, c):
    """a b + c for float32 values, rounded once."""
    return np.float32(_fma(a, b, c, round32))


def fma64(a, b, c):
    """a b + c for float64 values, rounded once."""
    return np.float64(_fma(a, b, c, round64))
