"""The elementwise primitives. Each rounds at most once and serves every element type that it makes sense for."""

import numpy as np

from atc_det.runtime.kernels.native import simd
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import bitcast, bits, where


@inlined
def identity(x: Vec) -> Vec:
    return x


@inlined
def canonical(x: Vec) -> Vec:
    """Gives every NaN one pattern, since processors differ in the ones that they make."""
    return where(x != x, np.nan, x)


@inlined
def add(a: Vec, b: Vec) -> Vec:
    return a + b


@inlined
def subtract(a: Vec, b: Vec) -> Vec:
    return a - b


@inlined
def multiply(a: Vec, b: Vec) -> Vec:
    return a * b


@inlined
def divide(a: Vec, b: Vec) -> Vec:
    return a / b


@inlined
def _is_minus_one(x: Vec) -> Vec:
    return (x < 0) & (x == -1)


@inlined
def quotient(a: Vec, b: Vec) -> Vec:
    """Integer division towards zero. Division by zero gives 0, and the lowest value over -1 wraps."""
    truncated = a // where((b == 0) | _is_minus_one(b), 1, b)
    return where(b == 0, 0, where(_is_minus_one(b), -a, truncated))


@inlined
def remainder(a: Vec, b: Vec) -> Vec:
    """Has the sign of `a`, and is 0 for a zero divisor."""
    return a % where((b == 0) | _is_minus_one(b), 1, b)


@inlined
def modulo(a: Vec, b: Vec) -> Vec:
    """Has the sign of `b`, and is 0 for a zero divisor."""
    rest = remainder(a, b)
    return where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@inlined
def float_remainder(a: Vec, b: Vec) -> Vec:
    """Exact, with the sign of `a`."""
    return a % b


@inlined
def float_modulo(a: Vec, b: Vec) -> Vec:
    rest = a % b
    return where(rest == 0, simd.copysign(rest, b), where((rest < 0) != (b < 0), rest + b, rest))


@inlined
def shift_left(x: Vec, distance: Vec) -> Vec:
    """`distance` is less than the type's width, here and in `shift_right`."""
    return x << distance


@inlined
def shift_right(x: Vec, distance: Vec) -> Vec:
    return x >> distance


@inlined
def integer_power(base: Vec, exponent: Vec) -> Vec:
    """Wraps. A negative exponent gives the truncated reciprocal, and 0 for a zero base."""
    vanishes = (exponent < 0) & (base != 1) & ~_is_minus_one(base)
    rest = where(exponent < 0, exponent & 1, exponent)
    result = simd.splat(1, base)
    while simd.any_lane(rest != 0):
        result = where(rest & 1 != 0, result * base, result)
        base, rest = base * base, rest >> 1
    return where(vanishes, 0, result)


@inlined
def maximum(a: Vec, b: Vec) -> Vec:
    """NaN wins, and +0 is above -0."""
    return where(a == b, bitcast(bits(a) & bits(b), a), where((a > b) | (a != a), a, b))


@inlined
def minimum(a: Vec, b: Vec) -> Vec:
    """NaN wins, and -0 is below +0."""
    return where(a == b, bitcast(bits(a) | bits(b), a), where((a < b) | (a != a), a, b))


@inlined
def rectify(x: Vec) -> Vec:
    """maximum(x, 0), in fewer instructions."""
    return where(x <= 0, 0, x)


@inlined
def clip(x: Vec, low: Vec, high: Vec) -> Vec:
    """A NaN input stays; a NaN bound is no bound."""
    raised = where(x < low, low, x)
    return where(raised > high, high, raised)


@inlined
def negate(x: Vec) -> Vec:
    return -x


@inlined
def absolute(x: Vec) -> Vec:
    return where(x <= 0, 0 - x, x)


@inlined
def sign(x: Vec) -> Vec:
    return where(x == 0, 0, where(x > 0, 1, where(x < 0, -1, x)))


@inlined
def sqrt(x: Vec) -> Vec:
    return simd.sqrt(x)


@inlined
def floor(x: Vec) -> Vec:
    return simd.floor(x)


@inlined
def ceil(x: Vec) -> Vec:
    return simd.ceil(x)


@inlined
def round_to_even(x: Vec) -> Vec:
    return simd.rint(x)


@inlined
def equal(a: Vec, b: Vec) -> Vec:
    return a == b


@inlined
def less(a: Vec, b: Vec) -> Vec:
    return a < b


@inlined
def less_or_equal(a: Vec, b: Vec) -> Vec:
    return a <= b


@inlined
def is_nan(x: Vec) -> Vec:
    return x != x


@inlined
def select(condition: Vec, a: Vec, b: Vec) -> Vec:
    return where(condition, a, b)


@inlined
def bitwise_and(a: Vec, b: Vec) -> Vec:
    return a & b


@inlined
def bitwise_or(a: Vec, b: Vec) -> Vec:
    return a | b


@inlined
def bitwise_xor(a: Vec, b: Vec) -> Vec:
    return a ^ b


@inlined
def bitwise_not(x: Vec) -> Vec:
    return ~x


@inlined
def widen_int8x4(packed: Vec) -> Vec:
    """Four unsigned bytes with 16 bits for each, in the order 0, 2, 1, 3."""
    return simd.convert(packed & 0x00FF00FF, np.int64) | simd.convert(packed >> 8 & 0x00FF00FF, np.int64) << 32
