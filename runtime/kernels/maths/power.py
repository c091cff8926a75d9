"""Powers. docs/functions.md fixes every operation here."""

import numpy as np

from atc_det.runtime.kernels.maths.exponential import wide_exp2
from atc_det.runtime.kernels.maths.logarithm import wide_log2
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import (
    any_lane,
    convert,
    copysign,
    fabs,
    fma,
    rint,
    where,
)


@inlined
def _general_power(x: Vec, y: Vec) -> Vec:
    a = fabs(x)
    scale, excess = wide_exp2(convert(y, np.float64) * wide_log2(a))
    result = convert(fma(scale, excess, scale), np.float32)
    whole, half = rint(y) == y, y * 0.5
    result = where(whole & (rint(half) != half), copysign(result, x), result)
    result = where(~whole & (x < 0.0) & (a < np.inf), np.nan, result)
    return where((y == 0.0) | (x == 1.0) | ((a == 1.0) & (fabs(y) == np.inf)), 1.0, result)


@inlined
def power(x: Vec, y: Vec) -> Vec:
    """x^y within 2 ULP, with the special cases of C's pow. Squares are x*x and cubes (x*x)*x."""
    square = x * x
    result = where(y == 2.0, square, square * x)
    general = (y != 2.0) & (y != 3.0)
    if any_lane(general):
        result = where(general, _general_power(x, y), result)
    return result
