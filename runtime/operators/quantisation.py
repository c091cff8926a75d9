"""Quantisation, and the products of quantised tensors, which are exact: they add in int32 and never saturate."""

from typing import Any, Literal

from atc_det.runtime.element_types import DTYPE_OF_NUMBER
from atc_det.runtime.errors import require
from atc_det.runtime.kernels import formulas
from atc_det.runtime.operators.convolution import AutoPad, convolve
from atc_det.runtime.operators.indexing import gather
from atc_det.runtime.operators.matrices import matmul
from atc_det.runtime.operators.reductions import Over
from atc_det.runtime.operators.registry import FLOATS, INTEGERS, Ints, operator
from atc_det.runtime.planning.evaluation import evaluate, positions
from atc_det.runtime.planning.plan import Plan, ceil_div
from atc_det.runtime.planning.tensor import FLOAT32, FLOAT64, INT32, UINT8, DType, Tensor, replaced
from atc_det.runtime.planning.terms import Epilogue, Operand, Term, per_channel, term, unchanged, where


def _spread(plan: Plan, values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Term:
    """A scale or zero point for the whole of `x`, for each index of an axis, or for each block along it."""
    if values.size == 1:
        return term(values.split(()))
    axis = x.axis(axis)
    wanted = replaced(x.shape, axis, ceil_div(x.shape[axis], block_size)) if block_size > 0 else (x.shape[axis],)
    require(values.shape == wanted, f"a scale or zero point has the shape {list(values.shape)}, not {list(wanted)}")
    if block_size > 0:
        return term(gather(plan, values, evaluate(plan, term(positions(plan, x.shape[axis])) / block_size), axis=axis))
    return term(values.split(replaced((1,) * x.rank, axis, values.size)))


def _quantised(steps: Term, zero_point: Operand, dtype: DType) -> Term:
    """The cast saturates."""
    return (steps.round() + (zero_point.cast(steps.dtype) if isinstance(zero_point, Term) else zero_point)).cast(dtype)


@operator("QuantizeLinear", recipe=True)
def quantise(
    plan: Plan,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1, 10, 11, 16] = 0,
    saturate: int = 1,
) -> Tensor:
    """`saturate` concerns only the 8-bit floats, which are refused."""
    narrow = DTYPE_OF_NUMBER.get(precision, FLOAT64 if scale.dtype in INTEGERS else scale.dtype)
    wide = FLOAT64 if narrow == FLOAT64 else FLOAT32
    a, b = (value.cast(narrow).cast(wide) for value in (term(x), _spread(plan, scale, x, axis, block_size)))
    dtype = zero_point.dtype if zero_point else DTYPE_OF_NUMBER.get(output_dtype, UINT8)
    offset = _spread(plan, zero_point, x, axis, block_size) if zero_point else 0
    return evaluate(plan, _quantised((a / b).cast(narrow).cast(wide), offset, dtype))


@operator("DequantizeLinear", recipe=True)
def dequantise(
    plan: Plan,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    steps = term(x).cast(FLOAT32)
    if zero_point:
        steps -= _spread(plan, zero_point, x, axis, block_size).cast(FLOAT32)
    result = steps * _spread(plan, scale, x, axis, block_size).cast(FLOAT32)
    return evaluate(plan, result.cast(DTYPE_OF_NUMBER.get(output_dtype, scale.dtype)))


@operator("DynamicQuantizeLinear", frozenset({FLOAT32, UINT8}), recipe=True)
def quantise_dynamically(
    plan: Plan, x: Tensor, *, per: Literal["tensor", "row", "sample"] = "tensor", outputs: int
) -> list[Tensor]:
    """`per` is ours. With a row or a sample, the scale and zero point keep the axes that they span, with size 1."""
    over = Over(plan, range({"tensor": 0, "sample": 1, "row": max(x.rank - 1, 0)}[per], x.rank))
    low, high = over.min(term(x)).map(formulas.minimum, 0), over.max(term(x)).map(formulas.maximum, 0)
    step = (high - low) / 255
    scale = evaluate(plan, where(step.equals(0), step.like(1), step))
    zero_point = evaluate(plan, _quantised(-low / term(scale), 0, UINT8))
    y = evaluate(plan, _quantised(term(x) / term(scale), term(zero_point), UINT8))
    return [y, *(part.split(()) if per == "tensor" else part for part in (scale, zero_point))]


def _centred(plan: Plan, x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    wide = term(x).cast(INT32)
    return evaluate(plan, wide - _parameter(plan, zero_point, x, axis).cast(INT32) if zero_point else wide)


def _parameter(plan: Plan, values: Tensor, x: Tensor, axis: int) -> Term:
    return term(values) if values.rank > 1 else _spread(plan, values, x, axis)


@operator("MatMulInteger", INTEGERS, recipe=True)
def integer_matmul(
    plan: Plan,
    a: Tensor,
    b: Tensor,
    a_zero_point: Tensor | None = None,
    b_zero_point: Tensor | None = None,
    *,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    left, right = _centred(plan, a, a_zero_point, -2), _centred(plan, b, b_zero_point, -1)
    return matmul(plan, left, right, chain_length=0, epilogue=epilogue)


@operator("ConvInteger", INTEGERS, recipe=True)
def integer_convolve(
    plan: Plan,
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    window: dict[str, Any] = {
        "auto_pad": auto_pad,
        "dilations": dilations,
        "kernel_shape": kernel_shape,
        "pads": pads,
        "strides": strides,
    }
    left, right = _centred(plan, x, x_zero_point, 1), _centred(plan, w, w_zero_point, 0)
    return convolve(plan, left, right, group=group, chain_length=0, epilogue=epilogue, **window)


@operator("QLinearMatMul", INTEGERS | FLOATS, recipe=True)
def quantised_matmul(
    plan: Plan,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    factor = _parameter(plan, a_scale, a, -2) * _parameter(plan, b_scale, b, -1) / _parameter(plan, y_scale, a, -2)

    def requantise(sums: Term) -> Term:
        return _quantised(sums.cast(FLOAT32) * factor, _parameter(plan, y_zero_point, a, -2), y_zero_point.dtype)

    return integer_matmul(plan, a, b, a_zero_point, b_zero_point, epilogue=requantise)


@operator("QLinearConv", INTEGERS | FLOATS, recipe=True)
def quantised_convolve(
    plan: Plan,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    def requantise(sums: Term) -> Term:
        filters = term(w_scale.split(())) if w_scale.size == 1 else per_channel(w_scale, sums)
        factor = term(x_scale.split(())) * filters / term(y_scale.split(()))
        biased = sums if bias is None else sums + per_channel(bias, sums)
        return _quantised(biased.cast(FLOAT32) * factor, term(y_zero_point.split(())), y_zero_point.dtype)

    window: dict[str, Any] = {
        "auto_pad": auto_pad,
        "dilations": dilations,
        "kernel_shape": kernel_shape,
        "pads": pads,
        "strides": strides,
    }
    return integer_convolve(plan, x, w, x_zero_point, w_zero_point, group=group, epilogue=requantise, **window)
