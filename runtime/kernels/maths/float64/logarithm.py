"""The logarithm and the functions made from it."""

import numpy as np

from atc_det.runtime.kernels.maths.float64.constants import LN2_HIGH, LN2_LOW, SMALL
from atc_det.runtime.kernels.maths.float64.exponential import exp
from atc_det.runtime.kernels.maths.float64.pairs import Pair, add, choose, divide, multiply, pair, scale, square_root
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import bitcast, bits, convert, copysign, fabs, splat, where

_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_THIRD_HIGH = 1 / 3
_THIRD_LOW = _THIRD_HIGH * 2.0**-54
_ATANH = tuple(1 / k for k in range(25, 3, -2))


@inlined
def log_pair(x: Pair, doublings: Vec) -> Pair:
    """log(2^doublings x) to about 64 bits, which a power needs. Only the high part follows the special cases."""
    subnormal = x[0] < 2.0**-1022
    pattern = bits(where(subnormal, x[0] * 2.0**54, x[0]))
    exponent = (pattern - _SQRT_HALF_BITS) >> 52
    m = bitcast(pattern - (exponent << 52), np.float64)
    k = convert(where(subnormal, exponent - 54, exponent), np.float64)
    # log(1 + f) = 2 atanh(f / (2 + f)).
    f = add(pair(m - 1.0), pair(scale(x[1], -k)))
    s = divide(f, add(f, pair(splat(2.0, m))))
    square = multiply(s, s)
    series = add((splat(_THIRD_HIGH, m), splat(_THIRD_LOW, m)), pair(square[0] * polynomial(square[0], _ATANH)))
    half = add(s, multiply(multiply(s, square), series))
    octaves = multiply(pair(k + doublings), (splat(LN2_HIGH, m), splat(LN2_LOW, m)))
    high, low = add(octaves, (half[0] * 2.0, half[1] * 2.0))
    return where(x[0] < 0.0, np.nan, where(x[0] == 0.0, -np.inf, where(x[0] < np.inf, high, x[0]))), low


@inlined
def log(x: Vec) -> Vec:
    """The natural logarithm."""
    return log_pair(pair(x), splat(0.0, x))[0]


@inlined
def log1p(x: Vec) -> Vec:
    """log(1 + x)."""
    logarithm = log_pair(add(pair(splat(1.0, x)), pair(x)), splat(0.0, x))[0]
    return where((fabs(x) < 2.0**-54) | (x == np.inf), x, logarithm)


@inlined
def softplus(x: Vec) -> Vec:
    """log(1 + e^x)."""
    return where(x > 0.0, x, 0.0) + log1p(exp(-fabs(x)))


@inlined
def _area(a: Vec, offset: Vec) -> Vec:
    """log(a + sqrt(a^2 + offset)), which is log(2 a) long before the square overflows."""
    large = a > 2.0**30
    total = add(pair(a), square_root(add(multiply(pair(a), pair(a)), pair(offset))))
    return log_pair(choose(large, pair(a), total), where(large, splat(1.0, a), 0.0))[0]


@inlined
def asinh(x: Vec) -> Vec:
    return where(fabs(x) < SMALL, x, copysign(_area(fabs(x), splat(1.0, x)), x))


@inlined
def acosh(x: Vec) -> Vec:
    return where(x < 1.0, np.nan, _area(x, splat(-1.0, x)))


@inlined
def atanh(x: Vec) -> Vec:
    a, one = fabs(x), pair(splat(1.0, x))
    logarithm = log_pair(divide(add(one, pair(a)), add(one, pair(-a))), splat(0.0, x))[0]
    size = where(a > 1.0, np.nan, where(a == 1.0, np.inf, logarithm * 0.5))
    return where(a < SMALL, x, copysign(size, x))
