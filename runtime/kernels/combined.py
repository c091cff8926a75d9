"""Fused formulas, which do several steps in one pass over a tile. Each step keeps its own rounding."""

from atc_det.runtime.kernels.formulas import clip, rectify
from atc_det.runtime.kernels.maths.error_function import erf
from atc_det.runtime.kernels.maths.exponential import sigmoid
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import where


@inlined
def sum_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return a + b + c


@inlined
def product_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return a * b + c


@inlined
def quotient_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return a / b + c


@inlined
def product_times(a: Vec, b: Vec, c: Vec) -> Vec:
    return a * b * c


@inlined
def sum_times_plus(a: Vec, b: Vec, c: Vec, d: Vec) -> Vec:
    return (a + b) * c + d


@inlined
def difference_times_plus(a: Vec, b: Vec, c: Vec, d: Vec) -> Vec:
    return (a - b) * c + d


@inlined
def leaky(x: Vec, slope: Vec) -> Vec:
    return where(x < 0, x * slope, x)


@inlined
def rectified_sum(a: Vec, b: Vec) -> Vec:
    return rectify(a + b)


@inlined
def rectified_sum_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return rectify(a + b + c)


@inlined
def clipped_sum(a: Vec, b: Vec, low: Vec, high: Vec) -> Vec:
    return clip(a + b, low, high)


@inlined
def clipped_product_plus(a: Vec, b: Vec, c: Vec, low: Vec, high: Vec) -> Vec:
    return clip(a * b + c, low, high)


@inlined
def hard_swish(x: Vec, slope: Vec, offset: Vec, low: Vec, high: Vec) -> Vec:
    return x * clipped_product_plus(x, slope, offset, low, high)


@inlined
def hard_swish_of_sum(a: Vec, b: Vec, slope: Vec, offset: Vec, low: Vec, high: Vec) -> Vec:
    return hard_swish(a + b, slope, offset, low, high)


@inlined
def clip_gated(x: Vec, offset: Vec, low: Vec, high: Vec) -> Vec:
    return x * clipped_sum(x, offset, low, high)


@inlined
def clip_gated_quotient(x: Vec, offset: Vec, low: Vec, high: Vec, divisor: Vec) -> Vec:
    """HardSwish as it is spelled before opset 14."""
    return clip_gated(x, offset, low, high) / divisor


@inlined
def swish(x: Vec) -> Vec:
    return x * sigmoid(x)


@inlined
def swish_of_sum(a: Vec, b: Vec) -> Vec:
    return swish(a + b)


@inlined
def erf_of_quotient(a: Vec, b: Vec) -> Vec:
    return erf(a / b)


@inlined
def erf_of_quotient_plus(a: Vec, b: Vec, c: Vec) -> Vec:
    return erf(a / b) + c


@inlined
def erf_gated(x: Vec, divisor: Vec, offset: Vec) -> Vec:
    return x * erf_of_quotient_plus(x, divisor, offset)


@inlined
def erf_gated_sum(a: Vec, b: Vec, divisor: Vec, offset: Vec) -> Vec:
    return erf_gated(a + b, divisor, offset)


@inlined
def gelu(x: Vec, divisor: Vec, offset: Vec, factor: Vec) -> Vec:
    return erf_gated(x, divisor, offset) * factor


@inlined
def gelu_of_sum(a: Vec, b: Vec, divisor: Vec, offset: Vec, factor: Vec) -> Vec:
    return gelu(a + b, divisor, offset, factor)
