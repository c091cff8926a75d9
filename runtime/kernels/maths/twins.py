"""The float64 function that stands for each float32 one."""

from collections.abc import Callable
from typing import Any

from atc_det.runtime.kernels.maths import error_function, exponential, float64, logarithm, power, trigonometry

FLOAT64_TWINS: dict[Callable[..., Any], Callable[..., Any]] = {
    exponential.exp: float64.exp,
    exponential.expm1: float64.expm1,
    exponential.tanh: float64.tanh,
    exponential.sigmoid: float64.sigmoid,
    exponential.softplus: float64.softplus,
    logarithm.log: float64.log,
    logarithm.log1p: float64.log1p,
    error_function.erf: float64.erf,
    trigonometry.sin: float64.sin,
    trigonometry.cos: float64.cos,
    power.power: float64.power,
}
