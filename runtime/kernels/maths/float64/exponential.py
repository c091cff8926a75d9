"""The exponential and the functions made from it."""

from math import factorial

from atc_det.runtime.kernels.maths.float64.constants import LN2_HIGH, LN2_LOW, SMALL
from atc_det.runtime.kernels.maths.float64.pairs import Pair, add, divide, pair, scale
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import copysign, fabs, fma, rint, splat, where

_LOG2_E = 1.4426950408889634
_EXP = tuple(1 / factorial(k) for k in range(14, 2, -1))


@inlined
def exp_parts(x: Pair) -> tuple[Vec, Pair]:
    """(n, m) with e^x = 2^n m and m between 0.7 and 1.42. x is clamped where e^x is far outside float64's range."""
    beyond = fabs(x[0]) > 750.0
    high, low = where(beyond, copysign(750.0, x[0]), x[0]), where(beyond, 0.0, x[1])
    n = rint(high * _LOG2_E)
    r = fma(n, -LN2_HIGH, high)  # Exact.
    head = fma(r * 0.5, r, r)
    tail = fma(r * r * r, polynomial(r, _EXP), fma(r * 0.5, r, r - head))
    tail = fma(fma(n, -LN2_LOW, low), head + tail + 1.0, tail)
    return n, add(pair(splat(1.0, r)), (head, tail))


@inlined
def exp(x: Vec) -> Vec:
    """e^x. Exactly +0 below -746."""
    n, m = exp_parts(pair(x))
    return scale(m[0], n)


@inlined
def expm1(x: Vec) -> Vec:
    """e^x - 1."""
    n, m = exp_parts(pair(where(x < -40.0, -40.0, x)))
    difference = add(m, pair(scale(splat(-1.0, x), -n)))
    return copysign(where(fabs(x) < SMALL, fma(x * 0.5, x, x), scale(difference[0], n)), x)


@inlined
def sigmoid(x: Vec) -> Vec:
    """1 / (1 + e^-x), never outside [0, 1]."""
    n, m = exp_parts(pair(-where(x > 40.0, 40.0, x)))
    one = splat(1.0, x)
    return scale(divide(pair(one), add(m, pair(scale(one, -n))))[0], -n)


@inlined
def tanh(x: Vec) -> Vec:
    """The hyperbolic tangent, never outside [-1, 1]."""
    a = fabs(x)
    n, m = exp_parts(pair(where(a > 20.0, 40.0, a + a)))
    unit = scale(splat(1.0, x), -n)
    return where(a < SMALL, x, copysign(divide(add(m, pair(-unit)), add(m, pair(unit)))[0], x))


@inlined
def _half_sum(a: Vec, sign: Vec) -> Vec:
    """(e^a + sign e^-a) / 2 for a from zero up."""
    n, m = exp_parts(pair(a))
    weight = scale(sign, where(n > 60.0, 60.0, n) * -2.0)
    return scale(add(m, divide(pair(weight), m))[0], n - 1.0)


@inlined
def sinh(x: Vec) -> Vec:
    return where(fabs(x) < SMALL, x, copysign(_half_sum(fabs(x), splat(-1.0, x)), x))


@inlined
def cosh(x: Vec) -> Vec:
    return _half_sum(fabs(x), splat(1.0, x))
