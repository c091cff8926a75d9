"""Graphs of any number of nodes, in the shapes that tempt a compiler to do quadratic work."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node as node

FEEDS = {"x": np.ones((4, 4), np.float32)}
_WEIGHT = np.eye(4, dtype=np.float32)


def _graph(
    nodes: list[onnx.NodeProto], outputs: list[str], weights: list[str], inputs: str = "x", dtype: type = np.float32
) -> onnx.GraphProto:
    def described(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)

    stored = [numpy_helper.from_array(_WEIGHT.astype(dtype), name) for name in weights]
    return helper.make_graph(nodes, "g", [*map(described, inputs)], [*map(described, outputs)], stored)


def _model(nodes: list[onnx.NodeProto], outputs: list[str], weights: list[str] | None = None) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("local", 1)]
    return helper.make_model(_graph(nodes, outputs, weights or []), opset_imports=opsets, ir_version=11)


def _steps(count: int, first: str = "x") -> list[tuple[str, str]]:
    """The input and output of each link of a chain that ends in `y`."""
    names = [first, *(f"v{index}" for index in range(1, count)), "y"]
    return list(pairwise(names))


def chain(count: int) -> onnx.ModelProto:
    return _model([node("Neg", [a], [b]) for a, b in _steps(count)], ["y"])


def equal_names(count: int) -> onnx.ModelProto:
    return _model([node("Transpose", [a], [b], "same") for a, b in _steps(count)], ["y"])


def reversed_order(count: int) -> onnx.ModelProto:
    return _model([node("Transpose", [a], [b]) for a, b in _steps(count)][::-1], ["y"])


def identities(count: int) -> onnx.ModelProto:
    return _model([node("Identity", [a], [b]) for a, b in _steps(count)], ["y"])


def fan_out(count: int) -> onnx.ModelProto:
    names = [f"v{index}" for index in range(count)]
    readers = [node("Add", ["t", "t"], [name]) for name in names]
    return _model([node("Neg", ["x"], ["t"]), *readers, node("Concat", names, ["y"], axis=0)], ["y"])


def wide_sum(count: int) -> onnx.ModelProto:
    names = [f"v{index}" for index in range(count)]
    return _model([*(node("Neg", ["x"], [name]) for name in names), node("Sum", names, ["y"])], ["y"])


def scattered_buffers(count: int) -> onnx.ModelProto:
    """Every other buffer is freed, and then larger ones are needed."""
    small, large = ([f"{kind}{index}" for index in range(count // 2)] for kind in "sl")
    firsts = [node("Softmax", ["x"], [name]) for name in small]
    join = node("Concat", small[::2], ["j"], axis=0)
    seconds = [node("Concat", ["x", "x"], [name], axis=0) for name in large]
    return _model([*firsts, join, *seconds, node("Concat", ["j", *small[1::2], *large], ["y"], axis=0)], ["y"])


def many_outputs(count: int) -> onnx.ModelProto:
    names = [f"v{index}" for index in range(count // 2)]
    pairs = ((node("Neg", ["x"], [f"n{name}"]), node("Neg", [f"n{name}"], [name])) for name in names)
    return _model([each for pair in pairs for each in pair], names)


def constant_outputs(count: int) -> onnx.ModelProto:
    names = [f"v{index}" for index in range(count)]
    return _model([node("Neg", ["w"], [name]) for name in names], names, ["w"])


def many_weights(count: int) -> onnx.ModelProto:
    steps = _steps(count)
    return _model([node("MatMul", [a, f"w{b}"], [b]) for a, b in steps], ["y"], [f"w{b}" for _, b in steps])


def shared_weight(count: int) -> onnx.ModelProto:
    kinds = "MatMul", "Mul"
    return _model([node(kinds[i % 2], [a, "w"], [b]) for i, (a, b) in enumerate(_steps(count))], ["y"], ["w"])


def constant_nodes(count: int) -> onnx.ModelProto:
    value = numpy_helper.from_array(_WEIGHT)
    pairs = (
        (node("Constant", [], [f"c{b}"], value=value), node("Add", [a, f"c{b}"], [b])) for a, b in _steps(count // 2)
    )
    return _model([each for pair in pairs for each in pair], ["y"])


def foldable_chain(count: int) -> onnx.ModelProto:
    links = [node("Add", [a, "w"], [b]) for a, b in _steps(count, "w")]
    return _model([*links, node("Add", ["x", "y"], ["z"])], ["z"], ["w"])


def halves(count: int) -> onnx.ModelProto:
    links = [node("Add", [a, "h"], [b]) for a, b in _steps(count, "h")]
    return _model([node("Cast", ["x"], ["h"], to=10), *links, node("Cast", ["y"], ["z"], to=1)], ["z"])


def function_calls(count: int) -> onnx.ModelProto:
    model = _model([node("Twice", [a], [b], domain="local") for a, b in _steps(count // 2)], ["y"])
    body = [node("Neg", ["a"], ["t"], "first"), node("Transpose", ["t"], ["b"], "second")]
    model.functions.append(helper.make_function("local", "Twice", ["a"], ["b"], body, model.opset_import))
    return model


def branches(count: int) -> onnx.ModelProto:
    def choice(a: str, b: str) -> onnx.NodeProto:
        arm = _graph([node("Neg", [a], ["t"])], ["t"], [], inputs="")
        return node("If", ["c"], [b], then_branch=arm, else_branch=arm)

    true = node("Constant", [], ["c"], value=numpy_helper.from_array(np.array(True)))
    return _model([true, *(choice(a, b) for a, b in _steps(count // 3))], ["y"])


def reshapes(count: int) -> onnx.ModelProto:
    pairs = ((node("Shape", [a], [f"s{b}"]), node("Reshape", [a, f"s{b}"], [b])) for a, b in _steps(count // 2))
    return _model([each for pair in pairs for each in pair], ["y"])


_SHAPES = chain, equal_names, reversed_order, identities, fan_out, wide_sum, scattered_buffers, many_outputs
_CONSTANTS = constant_outputs, many_weights, shared_weight, constant_nodes, foldable_chain
_OPERATORS = halves, function_calls, branches, reshapes
GRAPHS: dict[str, Callable[[int], onnx.ModelProto]] = {
    make.__name__: make for make in _SHAPES + _CONSTANTS + _OPERATORS
}
