"""Sine, cosine and tangent, for every finite argument."""

from math import factorial

from atc_det.runtime.kernels.maths.float64.constants import HALF_PI_HIGH, HALF_PI_LOW, HALF_PI_LOWEST, SMALL
from atc_det.runtime.kernels.maths.float64.pairs import Pair, add, choose, divide, multiply, negate, odd_series, pair
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import any_lane, fabs, fma, rint, splat, where

_TWO_OVER_PI = 0.6366197723675814
# In base 2^48, so that a digit's product with a float64 fits a pair with room for carries.
_TWO_OVER_PI_DIGITS = (
    0xA2F9836E4E44,
    0x1529FC2757D1,
    0xF534DDC0DB62,
    0x95993C439041,
    0xFE5163ABDEBB,
    0xC561B7246E3A,
    0x424DD2E00649,
    0x2EEA09D1921C,
    0xFE1DEB1CB129,
    0xA73EE88235F5,
    0x2EBB4484E99C,
    0x7026B45F7E41,
    0x3991D6398353,
    0x39F49C845F8B,
    0xBDF9283B1FF8,
    0x97FFDE05980F,
    0xEF2F118B5A0A,
    0x6D1F6D367ECF,
    0x27CB09B74F46,
    0x3F669E5FEA2D,
    0x7527BAC7EBE5,
    0xF17B3D0739F7,
    0x8A5292EA6BFB,
    0x5FB11F8D5D08,
)
_SINE = tuple((-1) ** k / factorial(2 * k + 1) for k in range(8, 0, -1))
_COSINE = tuple((-1) ** k / factorial(2 * k) for k in range(9, 1, -1))


@inlined
def _modulo_four(x: Vec) -> Vec:
    return fma(rint(x * 0.25), -4.0, x)


@inlined
def _reduce_large(x: Vec) -> tuple[Vec, Pair]:
    """Like `_reduce`, with n right modulo 4. No sum rounds until the digits left are too small to cancel it."""
    n = splat(0.0, x)
    t = pair(n)
    for digit in _TWO_OVER_PI_DIGITS:
        x = x * 2.0**-48
        product = x * digit
        high, low = add(t, (_modulo_four(product), _modulo_four(fma(x, digit, -product))))
        whole = rint(high)
        n, t = n + whole, (high - whole, low)
    return n, multiply(t, (splat(HALF_PI_HIGH, x), splat(HALF_PI_LOW, x)))


@inlined
def _reduce(x: Vec) -> tuple[Vec, Pair]:
    """(n, r) with x = n pi/2 + r and r within about pi/4 of zero."""
    n = rint(x * _TWO_OVER_PI)
    rest = multiply(pair(-n), (splat(HALF_PI_LOW, x), splat(HALF_PI_LOWEST, x)))
    r = add(pair(fma(n, -HALF_PI_HIGH, x)), rest)
    large = fabs(x) >= 2.0**30
    if any_lane(large):
        large_n, large_r = _reduce_large(x)
        n, r = where(large, large_n, n), choose(large, large_r, r)
    return n, r


@inlined
def _sine_and_cosine(x: Vec) -> tuple[Pair, Pair]:
    n, r = _reduce(x)
    high, low = multiply(r, r)
    sine = odd_series(r, _SINE)
    cosine = add((splat(1.0, x), high * high * polynomial(high, _COSINE)), (high * -0.5, low * -0.5))
    quadrant = _modulo_four(n)
    odd, opposite = fabs(quadrant) == 1.0, (quadrant < 0.0) | (quadrant == 2.0)
    sine, cosine = choose(odd, cosine, sine), choose(odd, negate(sine), cosine)
    return choose(opposite, negate(sine), sine), choose(opposite, negate(cosine), cosine)


@inlined
def sin(x: Vec) -> Vec:
    return where(fabs(x) < SMALL, x, _sine_and_cosine(x)[0][0])


@inlined
def cos(x: Vec) -> Vec:
    return _sine_and_cosine(x)[1][0]


@inlined
def tan(x: Vec) -> Vec:
    sine, cosine = _sine_and_cosine(x)
    return where(fabs(x) < SMALL, x, divide(sine, cosine)[0])
