"""Arithmetic on finite numbers held as (high, low): about 104 bits, of which a result's high part is the rounding."""

from typing import TypeAlias

import numpy as np

from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import bitcast, bits, fma, rint, splat, sqrt, where

Pair: TypeAlias = tuple[Vec, Vec]

# Adding this to an integer leaves the biased exponent of its power of two in the sum's lowest bits.
_EXPONENT_BIAS = 1.5 * 2.0**52 + 1023


@inlined
def pair(x: Vec) -> Pair:
    return x, splat(0.0, x)


@inlined
def choose(mask: Vec, a: Pair, b: Pair) -> Pair:
    return where(mask, a[0], b[0]), where(mask, a[1], b[1])


@inlined
def negate(a: Pair) -> Pair:
    return -a[0], -a[1]


@inlined
def add(a: Pair, b: Pair) -> Pair:
    high = a[0] + b[0]
    taken = high - a[0]
    low = ((a[0] - (high - taken)) + (b[0] - taken)) + (a[1] + b[1])
    total = high + low
    return total, low - (total - high)


@inlined
def multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    low = fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -high)))
    total = high + low
    return total, low - (total - high)


@inlined
def divide(a: Pair, b: Pair) -> Pair:
    high = a[0] / b[0]
    low = (fma(-high, b[0], a[0]) + fma(-high, b[1], a[1])) / b[0]
    total = high + low
    return total, low - (total - high)


@inlined
def square_root(a: Pair) -> Pair:
    high = sqrt(a[0])
    low = where(high == 0.0, 0.0, (fma(-high, high, a[0]) + a[1]) / (high + high))
    total = high + low
    return total, low - (total - high)


@inlined
def odd_series(t: Pair, coefficients: tuple[float, ...]) -> Pair:
    """t + t^3 p(t^2), where the second term is small enough to need no low part."""
    square = multiply(t, t)[0]
    return add(t, pair(t[0] * square * polynomial(square, coefficients)))


@inlined
def scale(x: Vec, n: Vec) -> Vec:
    """x 2^n for whole n within 2044 of zero. Two factors reach both the subnormals and infinity."""
    half = rint(n * 0.5)
    first = bitcast(bits(half + _EXPONENT_BIAS) << 52, np.float64)
    return x * first * bitcast(bits(n - half + _EXPONENT_BIAS) << 52, np.float64)
