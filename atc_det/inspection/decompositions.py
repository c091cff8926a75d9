"""Standard ONNX for the operators that ONNX lacks, or that ONNX Runtime would not take as we emit them.

Every other operator of ours is the standard one of its name. A rule gets the node's own inputs and its attributes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

FLOAT, INT32, UINT8 = ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.UINT8
Inputs: TypeAlias = Sequence[ir.Value | None]
Attributes: TypeAlias = Mapping[str, Any]


class Writer:
    """Appends standard nodes to a graph. An input that is a NumPy value becomes a Constant node."""

    def __init__(self, graph: ir.Graph, opset: int, source_opset: int) -> None:
        self._graph, self._opset, self.source_opset = graph, opset, source_opset

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        operands = [
            self("Constant", value=ir.tensor(np.asarray(x))) if isinstance(x, np.ndarray | np.generic) else x
            for x in inputs
        ]
        self._graph.append(node := ir.node(op_type, operands, attributes))
        return node.outputs[0]

    def reduce(self, op_type: str, x: ir.Value, axes: Sequence[int], keepdims: int = 1) -> ir.Value:
        if self._opset < 18:
            return self(op_type, x, keepdims=keepdims, **({"axes": list(axes)} if axes else {}))
        return self(op_type, x, np.array(axes, np.int64), keepdims=keepdims)

    def ones(self, shape: ir.Value, dtype: type) -> ir.Value:
        return self("ConstantOfShape", shape, value=ir.tensor(np.ones(1, dtype)))

    def like(self, number: float, model: Any) -> ir.Value:
        return self("CastLike", np.float64(number), model)


# A rule returns the results, or None to leave the node to the standard operator.
Rule: TypeAlias = Callable[[Writer, Inputs, Attributes], list[ir.Value] | None]


def _moments(op: Writer, x: Any, axes: Sequence[int]) -> tuple[ir.Value, ir.Value]:
    deviation = op("Sub", x, op.reduce("ReduceMean", x, axes))
    return deviation, op.reduce("ReduceMean", op("Mul", deviation, deviation), axes)


def _standardise(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value]:
    deviation, variance = _moments(op, inputs[0], [-1])
    return [op("Div", deviation, op("Sqrt", op("Add", variance, np.float32(attributes["epsilon"]))))]


def _mean_variance(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value] | None:
    """`epsilon` came with opset 29."""
    if "epsilon" not in attributes:
        return None
    deviation, variance = _moments(op, inputs[0], attributes.get("axes", (0, 2, 3)))
    return [op("Div", deviation, op("Add", op("Sqrt", variance), op.like(attributes["epsilon"], variance)))]


def _expm1(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value]:
    """tanh(x / 2) * (exp(x) + 1) loses no digits near zero."""
    (x,) = inputs
    return [op("Mul", op("Tanh", op("Mul", x, op.like(0.5, x))), op("Add", op("Exp", x), op.like(1, x)))]


def _log1p(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value]:
    """Below 1, it puts back what rounding 1 + x lost."""
    (x,) = inputs
    one = op.like(1, x)
    rounded = op("Add", x, one)
    lost = op("Div", op("Sub", x, op("Sub", rounded, one)), rounded)
    return [op("Add", op("Log", rounded), op("Where", op("Less", op("Abs", x), one), lost, op.like(0, x)))]


def _swish(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value]:
    (x,) = inputs
    return [op("Mul", x, op("Sigmoid", op("Mul", x, op.like(attributes.get("alpha", 1), x))))]


def _gemm(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value] | None:
    """From opset 29 its left operand may have any rank."""
    if op.source_opset < 29:
        return None
    (a, b, c), alpha, beta = (*inputs, None)[:3], attributes.get("alpha", 1), attributes.get("beta", 1)
    if attributes.get("transA") and a and (a.shape is None or len(a.shape) > 1):
        a = op("Einsum", a, equation="...ij->...ji")
    b = op("Transpose", b) if attributes.get("transB") else b
    product = op("Mul", op("MatMul", a, b), op.like(alpha, a))
    return [op("Add", product, op("Mul", c, op.like(beta, c))) if c and beta else product]


def _scatter_mean(op_type: str) -> Rule:
    def rule(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value] | None:
        if attributes.get("reduction") != "mean":
            return None
        data, indices, updates = inputs
        adding = {**attributes, "reduction": "add"}
        ones = [op("Expand", op.like(1, data), op("Shape", each)) for each in (data, updates)]
        total, count = op(op_type, *inputs, **adding), op(op_type, ones[0], indices, ones[1], **adding)
        mean = op("Div", total, count)
        # Integers, for which a half is zero, round down where Div rounds towards zero.
        is_high = op(
            "And", op("Equal", op.like(0.5, data), op.like(0, data)), op("Less", total, op("Mul", mean, count))
        )
        return [op("Sub", mean, op("CastLike", is_high, data))]

    return rule


def _quantise_dynamically(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value] | None:
    (x,), unit = inputs, attributes.get("per", "tensor")
    if unit == "tensor" or x is None:
        return None

    def extreme(op_type: str) -> ir.Value:
        if unit == "row":
            return op.reduce(op_type, x, [-1])
        of_samples = op.reduce(op_type, op("Flatten", x, axis=1), [1], keepdims=0)
        return op("Transpose", op("Expand", of_samples, op.ones(op("Shape", op("Shape", x)), np.int64)))

    def saturated(steps: ir.Value) -> ir.Value:
        return op("Cast", op("Clip", steps, zero, top), to=UINT8)

    zero, top = np.float32(0), np.float32(255)
    low, high = op("Min", extreme("ReduceMin"), zero), op("Max", extreme("ReduceMax"), zero)
    step = op("Div", op("Sub", high, low), top)
    scale = op("Where", op("Equal", step, zero), np.float32(1), step)
    zero_point = op("Round", op("Div", op("Neg", low), scale))
    return [saturated(op("Add", op("Round", op("Div", x, scale)), zero_point)), scale, saturated(zero_point)]


def _centred(op: Writer, x: Any, zero_point: ir.Value | None, dtype: ir.DataType) -> ir.Value:
    wide = op("Cast", x, to=dtype)
    return op("Sub", wide, op("Cast", zero_point, to=dtype)) if zero_point else wide


def _integer_matmul(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value]:
    """ONNX Runtime's own takes no zero point for each row, and saturates on some processors."""
    a, b, a_zero, b_zero = (*inputs, None, None)[:4]
    if a_zero and a_zero.shape is not None and len(a_zero.shape) == 1 and a_zero.shape[0] != 1:
        a_zero = op("Flatten", a_zero, axis=1)
    return [op("MatMul", _centred(op, a, a_zero, INT32), _centred(op, b, b_zero, INT32))]


def _integer_conv(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value]:
    """ONNX Runtime's own takes no zero point for each sample. Reversing the weight's axes puts its channels last."""
    x, w, x_zero, w_zero = (*inputs, None, None)[:4]
    weight = op("Transpose", _centred(op, op("Transpose", w), w_zero, FLOAT))
    return [op("Cast", op("Conv", _centred(op, x, x_zero, FLOAT), weight, **attributes), to=INT32)]


def _dequantise(op: Writer, inputs: Inputs, attributes: Attributes) -> list[ir.Value] | None:
    """Weights that were 8-bit floats are stored as float32, which DequantizeLinear does not take."""
    x, scale = inputs[:2]
    if x is None or x.dtype != FLOAT:
        return None
    scales = op("DequantizeLinear", op.ones(op("Shape", x), np.int8), scale, **attributes)
    return [op("CastLike", op("Mul", x, op("Cast", scales, to=FLOAT)), scales)]


def with_wide_indices(op: Writer, op_type: str, inputs: Inputs) -> Inputs:
    """From opset 29 these two also take int32."""
    if op.source_opset < 29 or op_type not in ("GatherND", "ScatterND"):
        return inputs
    return [inputs[0], op("Cast", inputs[1], to=ir.DataType.INT64), *inputs[2:]]


RULES: dict[str, Rule] = {
    "Standardise": _standardise,
    "MeanVarianceNormalization": _mean_variance,
    "Expm1": _expm1,
    "Log1p": _log1p,
    "Swish": _swish,
    "Gemm": _gemm,
    "ScatterND": _scatter_mean("ScatterND"),
    "ScatterElements": _scatter_mean("ScatterElements"),
    "DynamicQuantizeLinear": _quantise_dynamically,
    "MatMulInteger": _integer_matmul,
    "ConvInteger": _integer_conv,
    "DequantizeLinear": _dequantise,
}
# Our variants of ONNX's operators.
STANDARD_NAMES = {"Alias": "Identity", "BatchedScan": "Scan", "TrainingBatchNormalization": "BatchNormalization"}
