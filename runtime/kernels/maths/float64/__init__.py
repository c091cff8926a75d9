"""Elementary functions of float64 vectors, within 2 ULP. docs/functions64.md fixes every operation in them."""

from atc_det.runtime.kernels.maths.float64.error_function import erf
from atc_det.runtime.kernels.maths.float64.exponential import cosh, exp, expm1, sigmoid, sinh, tanh
from atc_det.runtime.kernels.maths.float64.inverse_trigonometry import acos, asin, atan
from atc_det.runtime.kernels.maths.float64.logarithm import acosh, asinh, atanh, log, log1p, softplus
from atc_det.runtime.kernels.maths.float64.powers import power
from atc_det.runtime.kernels.maths.float64.trigonometry import cos, sin, tan

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "power",
    "sigmoid",
    "sin",
    "sinh",
    "softplus",
    "tan",
    "tanh",
]
