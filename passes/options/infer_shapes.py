"""Works out the shapes that follow from the inputs' shapes, to describe the outputs. No result depends on them.

ONNX's inference stops where a shape is computed by Where, Expand or the like. So the nodes are then visited one by one,
with their shape arithmetic evaluated.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import numpy_helper, shape_inference

from atc_det.passes.support.delegates import skeleton
from atc_det.passes.support.graphs import name_of, reads, schema_of, sources_of, subgraphs
from atc_det.runtime.execution.delegation import brief

Dimensions: TypeAlias = Sequence[int | str | None]

_LARGEST_EVALUATED = 64
_SHAPE_ARITHMETIC = frozenset(
    """
    Abs Add And Cast Ceil Concat Constant ConstantOfShape Div Equal Expand Floor Gather Greater Identity Less Max Min
    Mod Mul Neg Not Or Range ReduceProd Reshape Shape Size Slice Split Squeeze Sub Transpose Unsqueeze Where
    """.split()  # noqa: SIM905
)


class Inference:
    """`faults` names the nodes whose inputs' shapes do not fit them."""

    def __init__(self, model: ir.Model, inputs: Mapping[str, Dimensions | None]) -> None:
        self._model, self._proto = model, skeleton(model)
        self.faults: list[str] = []
        for info in self._proto.graph.input:
            if (shape := inputs.get(info.name)) is not None and info.type.HasField("tensor_type"):
                info.type.CopyFrom(onnx.helper.make_tensor_type_proto(info.type.tensor_type.elem_type, shape))
        graph = self._proto.graph
        with suppress(shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            graph = shape_inference.infer_shapes(self._proto, data_prop=True).graph
        self._types = {info.name: info.type for info in (*graph.output, *graph.value_info, *graph.input)}
        self._known = {tensor.name: tensor for tensor in graph.initializer}
        for name, tensor in self._known.items():
            self._types[name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)

    def shape(self, name: str) -> Dimensions | None:
        return _dimensions(self._types.get(name))

    def contents(self, name: str) -> NDArray[Any] | None:
        """Of a small constant, or of shape arithmetic that `propagate` has evaluated."""
        return numpy_helper.to_array(self._known[name]) if name in self._known else None

    def propagate(self) -> None:
        for node, proto in zip(self._model.graph, self._proto.graph.node, strict=True):
            schema, names = schema_of(node, self._model.opset_imports), [*map(name_of, reads(node))]
            if schema and all(name in self._types and self._types[name].WhichOneof("value") for name in names):
                self._infer(node, proto, schema, {name: self._types[name] for name in names})
                if node.domain == "" and node.op_type in _SHAPE_ARITHMETIC:
                    self._evaluate(proto)

    def _infer(self, node: ir.Node, proto: onnx.NodeProto, schema: Any, types: dict[str, onnx.TypeProto]) -> None:
        for ours in [each for each in proto.attribute if each.name not in schema.attributes]:
            proto.attribute.remove(ours)
        opsets = list(self._proto.opset_import)
        try:
            found = shape_inference.infer_node_outputs(schema, proto, types, self._known, opset_imports=opsets)
        except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
            if "[ShapeInferenceError]" in str(error) and not any(subgraphs(node)):  # A branch may never run.
                self._add_fault(node, brief(error).replace("[ShapeInferenceError] ", ""))
            return
        for name, kind in found.items():
            if _static_dimensions(_dimensions(kind)) > _static_dimensions(self.shape(name)):
                self._types[name] = kind
        if node.op_type == "Reshape":  # ONNX does not check the element count.
            before, after = self.shape(proto.input[0]), self.shape(proto.output[0])
            if None not in (counts := {element_count(before), element_count(after)}) and len(counts) > 1:
                self._add_fault(node, f"it cannot reshape {before} to {after}")
        if node.op_type == "Conv":  # Nor the channel count, which an NHWC shape for an NCHW model gets wrong.
            fed, per_group = (_channels(self.shape(name)) for name in proto.input[:2])
            if fed and per_group and fed != (taken := per_group * node.attributes.get_int("group", 1)):
                self._add_fault(node, f"it takes {taken} channels, not {fed}")

    def _add_fault(self, node: ir.Node, problem: str) -> None:
        self.faults.append(f"the {node.op_type} node {sources_of(node)[0]!r} ({problem})")

    def _evaluate(self, node: onnx.NodeProto) -> None:
        counts = [element_count(self.shape(name)) for name in node.output]
        if any(count is None or count > _LARGEST_EVALUATED for count in counts):
            return
        is_shape_query = node.op_type in ("Shape", "Size") and element_count(self.shape(node.input[0])) is not None
        if not is_shape_query and not all(name in self._known for name in node.input if name):
            return
        from onnx.reference import ReferenceEvaluator  # Slow to import, and most models need none of it.

        # Its operators raise what NumPy raises. A value that stays unknown only leaves a shape dynamic.
        with suppress(Exception), np.errstate(all="raise"):
            if is_shape_query:
                feeds = {node.input[0]: np.broadcast_to(np.False_, self.shape(node.input[0]))}  # type: ignore[arg-type]
            else:
                feeds = {name: numpy_helper.to_array(self._known[name]) for name in node.input if name}
            graph = onnx.GraphProto(node=[node])  # A bare node would be read in the newest opset.
            results = ReferenceEvaluator(graph, opsets=dict(self._model.opset_imports)).run(list(node.output), feeds)
            for name, result in zip(node.output, results, strict=True):
                array = np.asarray(result).reshape(self.shape(name))  # type: ignore[arg-type]
                self._known[name] = numpy_helper.from_array(array, name)


def _dimensions(kind: onnx.TypeProto | None) -> Dimensions | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    sizes = kind.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None for d in sizes]


def element_count(shape: Dimensions | None) -> int | None:
    sizes = [size for size in shape or () if isinstance(size, int)]
    return math.prod(sizes) if shape is not None and len(sizes) == len(shape) else None


def _channels(shape: Dimensions | None) -> int | None:
    return shape[1] if shape and len(shape) > 1 and isinstance(shape[1], int) else None


def _static_dimensions(shape: Dimensions | None) -> int:
    return -1 if shape is None else sum(isinstance(size, int) for size in shape)
