"""Arcsine, arccosine and arctangent of float32: the float64 functions, rounded.

Those work in pairs of float64. A plain float64 estimate is much faster, and nearly always settles the rounding.
"""

import math

import numpy as np

from atc_det.runtime.kernels.interface.abi import Function
from atc_det.runtime.kernels.maths.float64 import inverse_trigonometry as float64
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import any_lane, convert, copysign, fabs, splat, sqrt, where

# Just above tan(pi/8).
_SLOPE = 0.4143
# atan(t) / t up to that slope, and asin(t) / t up to 1/2, in powers of t^2: Chebyshev interpolants, within 2^-39.
_ATAN = (
    -0.03764649276025877,
    0.06973713056315782,
    -0.08992446174343606,
    0.1110344529993367,
    -0.14285385908533377,
    0.1999999303657902,
    -0.33333333276756666,
    0.9999999999992422,
)
_ASIN = (
    0.032956304720545705,
    0.001916896813936855,
    0.020680804920722242,
    0.021855853715224086,
    0.03042810579431949,
    0.04464056556238465,
    0.07500005652902526,
    0.1666666661332003,
    1.0000000000008238,
)
# Taking twice an arcsine from a right angle can double its relative error.
_RELATIVE_ERROR = 2.0**-37


@inlined
def _small_arcsine(a: Vec) -> Vec:
    """asin(a) up to 1/2, and above that acos(a) / 2."""
    square = where(a > 0.5, 0.5 - a * 0.5, a * a)
    return where(a > 0.5, sqrt(square), a) * polynomial(square, _ASIN)


@inlined
def _rounded(exact: Function, x: Vec, estimate: Vec) -> Vec:
    """Of a result that is not negative."""
    low = convert(estimate * (1 - _RELATIVE_ERROR), np.float32)
    high = convert(estimate * (1 + _RELATIVE_ERROR), np.float32)
    return convert(exact(x), np.float32) if any_lane(low < high) else high


@inlined
def asin(x: Vec) -> Vec:
    a = convert(fabs(x), np.float64)
    small = _small_arcsine(a)
    return copysign(_rounded(float64.asin, a, where(a > 0.5, math.pi / 2 - (small + small), small)), x)


@inlined
def acos(x: Vec) -> Vec:
    wide = convert(x, np.float64)
    small = _small_arcsine(fabs(wide))
    angle = where(fabs(wide) > 0.5, small + small, math.pi / 2 - small)
    return _rounded(float64.acos, wide, where(wide < 0.0, math.pi - angle, angle))


@inlined
def atan(x: Vec) -> Vec:
    """The angle is measured from the nearest of the two axes and the diagonal."""
    a = convert(fabs(x), np.float64)
    flat, steep = a < _SLOPE, a > 1 / _SLOPE
    t = where(flat, a, where(steep, -1.0, a - 1.0) / where(steep, a, a + 1.0))
    start = where(flat, 0.0, where(steep, math.pi / 2, splat(math.pi / 4, a)))
    return copysign(_rounded(float64.atan, a, start + t * polynomial(t * t, _ATAN)), x)
