"""Activation functions, each as the exact sequence of roundings that defines it."""

from typing import Literal

from atc_det.runtime.ir.element_types import FLOATS, NUMBERS
from atc_det.runtime.kernels.interface.names import combined, float32, formulas
from atc_det.runtime.operators import onnx_bodies
from atc_det.runtime.operators.arithmetic import OWN_FUNCTION, declare_unary
from atc_det.runtime.operators.registry import operator
from atc_det.runtime.planning.expressions import Expr, where

_SQRT_HALF = 0.7071067811865476
_SQRT_TWO_OVER_PI = 0.7978845608028654

declare_unary("Relu", formulas.rectify, NUMBERS)
declare_unary("Sigmoid", float32.sigmoid, FLOATS, recipe=OWN_FUNCTION)
declare_unary("Softplus", float32.softplus, FLOATS, recipe=OWN_FUNCTION)


@operator("Gelu", FLOATS, recipe="(x * 0.5) * (erf(x * sqrt(0.5)) + 1), or the tanh form if approximate asks for it")
def gelu(x: Expr, *, approximate: Literal["none", "tanh"] = "none") -> Expr:
    if approximate == "tanh":
        return (x * 0.5) * (((x + x * x * x * 0.044715) * _SQRT_TWO_OVER_PI).map(float32.tanh) + 1)
    return (x * 0.5) * ((x * _SQRT_HALF).map(float32.erf) + 1)


@operator("Swish", FLOATS, recipe="x * sigmoid(x * alpha)", onnx_body=onnx_bodies.swish)
def swish(x: Expr, *, alpha: float = 1.0) -> Expr:
    return x * (x * alpha).map(float32.sigmoid)


@operator("Mish", FLOATS, recipe="x * tanh(softplus(x))")
def mish(x: Expr) -> Expr:
    return x * x.map(float32.softplus).map(float32.tanh)


@operator("LeakyRelu", FLOATS)
def leaky_relu(x: Expr, *, alpha: float = 0.01) -> Expr:
    return x.map(combined.leaky, alpha)


@operator("PRelu", NUMBERS)
def parametric_relu(x: Expr, slope: Expr) -> Expr:
    return x.map(combined.leaky, slope)


@operator("ThresholdedRelu", FLOATS)
def thresholded_relu(x: Expr, *, alpha: float = 1.0) -> Expr:
    return where(x > alpha, x, 0)


@operator("Shrink", FLOATS)
def shrink(x: Expr, *, bias: float = 0.0, lambd: float = 0.5) -> Expr:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))


@operator("Elu", FLOATS, recipe="expm1(x) * alpha if x < 0, else x")
def elu(x: Expr, *, alpha: float = 1.0) -> Expr:
    return where(x < 0, x.map(float32.expm1) * alpha, x)


@operator("Selu", FLOATS, recipe="expm1(x) * alpha if x < 0, else x; then * gamma")
def selu(x: Expr, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Expr:
    return elu(x, alpha=alpha) * gamma


@operator("Celu", FLOATS, recipe="expm1(x / alpha) * alpha if x < 0, else x")
def celu(x: Expr, *, alpha: float = 1.0) -> Expr:
    return where(x < 0, (x / alpha).map(float32.expm1) * alpha, x)


@operator("HardSigmoid", FLOATS, recipe="Clip(x * alpha + beta, 0, 1)")
def hard_sigmoid(x: Expr, *, alpha: float = 0.2, beta: float = 0.5) -> Expr:
    return (x * alpha + beta).map(formulas.clip, 0, 1)


@operator("HardSwish", FLOATS, recipe="x * HardSigmoid(x)")
def hard_swish(x: Expr) -> Expr:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Softsign", FLOATS, recipe="x / (abs(x) + 1)")
def softsign(x: Expr) -> Expr:
    return x / (abs(x) + 1)
