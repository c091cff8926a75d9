"""Arcsine, arccosine and arctangent."""

from atc_det.runtime.kernels.maths.float64.constants import HALF_PI_HIGH, HALF_PI_LOW
from atc_det.runtime.kernels.maths.float64.pairs import (
    Pair,
    add,
    choose,
    divide,
    multiply,
    negate,
    odd_series,
    pair,
    square_root,
)
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import copysign, fabs, splat, where

# Just above tan(pi/8).
_SLOPE = 0.4143
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(21, 0, -1))


@inlined
def _angle(y: Pair, x: Pair) -> Pair:
    """atan(y / x) in the first quadrant, measured from the nearest of the two axes and the diagonal."""
    flat, steep = y[0] < x[0] * _SLOPE, x[0] < y[0] * _SLOPE
    rise = choose(flat, y, choose(steep, negate(x), add(y, negate(x))))
    run = choose(flat, x, choose(steep, y, add(y, x)))
    quarters = where(flat, 0.0, where(steep, 1.0, splat(0.5, x[0])))
    return add((quarters * HALF_PI_HIGH, quarters * HALF_PI_LOW), odd_series(divide(rise, run), _ATAN))


@inlined
def _arcsine(a: Vec) -> Pair:
    return _angle(pair(a), square_root(add(pair(splat(1.0, a)), multiply(pair(-a), pair(a)))))


@inlined
def asin(x: Vec) -> Vec:
    return copysign(_arcsine(fabs(x))[0], x)


@inlined
def acos(x: Vec) -> Vec:
    angle = _arcsine(fabs(x))
    return add((splat(HALF_PI_HIGH, x), splat(HALF_PI_LOW, x)), choose(x < 0.0, angle, negate(angle)))[0]


@inlined
def atan(x: Vec) -> Vec:
    a = fabs(x)
    return copysign(_angle(pair(where(a > 2.0**60, 2.0**60, a)), pair(splat(1.0, x)))[0], x)
