"""The float32 elementary functions, under the names that their float64 twins have."""

from atc_det.runtime.kernels.maths.error_function import erf
from atc_det.runtime.kernels.maths.exponential import exp, expm1, sigmoid, softplus, tanh
from atc_det.runtime.kernels.maths.inverse_trigonometry import acos, asin, atan
from atc_det.runtime.kernels.maths.logarithm import log, log1p
from atc_det.runtime.kernels.maths.power import power
from atc_det.runtime.kernels.maths.trigonometry import cos, sin

__all__ = [
    "acos",
    "asin",
    "atan",
    "cos",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "power",
    "sigmoid",
    "sin",
    "softplus",
    "tanh",
]
