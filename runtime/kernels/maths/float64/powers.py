"""Powers."""

import numpy as np

from atc_det.runtime.kernels.maths.float64.exponential import exp_parts
from atc_det.runtime.kernels.maths.float64.logarithm import log_pair
from atc_det.runtime.kernels.maths.float64.pairs import pair, scale
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import any_lane, copysign, fabs, fma, rint, splat, where


@inlined
def power(x: Vec, y: Vec) -> Vec:
    """x^y, with the special cases of C's pow. Squares are x*x and cubes (x*x)*x."""
    square = x * x
    product = where(y == 2.0, square, square * x)
    general = (y != 2.0) & (y != 3.0)
    if not any_lane(general):
        return product
    a = fabs(x)
    high, low = log_pair(pair(a), splat(0.0, x))
    # Unlike a product of pairs, this keeps an infinite high part.
    exponent = y * high
    n, m = exp_parts((exponent, fma(y, low, fma(y, high, -exponent))))
    result = scale(m[0], n)
    whole, half = rint(y) == y, y * 0.5
    result = where(whole & (rint(half) != half), copysign(result, x), result)
    result = where(~whole & (x < 0.0) & (a < np.inf), np.nan, result)
    result = where((y == 0.0) | (x == 1.0) | ((a == 1.0) & (fabs(y) == np.inf)), 1.0, result)
    return where(general, result, product)
