"""Finds the type of every value. Needs: a checked graph. Leaves: types, except after an unknown operator.

Shapes are left to the planner, which sees the real ones; those that exporters record are often wrong.
"""

from contextlib import suppress

import onnx
import onnx_ir as ir

from atc_det.passes.reading.load import invalid
from atc_det.passes.support.delegates import skeleton
from atc_det.passes.support.graphs import name_of, schema_of, type_name
from atc_det.runtime.execution.delegation import RefusedError, brief, open_session
from atc_det.runtime.graph import Delegate

_TENSOR_TYPES = {type_name(ir.TensorType(dtype)): dtype for dtype in ir.DataType}


def infer_types(model: ir.Model, level: int) -> None:
    _infer(model, strict=False)
    untyped = [value for node in model.graph for value in node.outputs if value.name and value.type is None]
    if untyped and all(schema_of(node, model.opset_imports) for node in model.graph.all_nodes()):
        _infer(model, strict=True)  # For its message.
    elif untyped:
        _ask_onnx_runtime(model, untyped)
        _infer(model, strict=False)


def _infer(model: ir.Model, strict: bool) -> None:
    try:
        inferred = onnx.shape_inference.infer_shapes(skeleton(model), check_type=True, strict_mode=strict)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise invalid(brief(error)) from None
    _copy_types(inferred.graph, model.graph)


def _copy_types(proto: onnx.GraphProto, graph: ir.Graph) -> None:
    types = {info.name: info.type for info in (*proto.input, *proto.value_info, *proto.output)}
    for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
        if value.type is None and value.name in types:
            value.type = ir.serde.deserialize_type_proto_for_type(types[value.name])
        if value.shape is None and value.name in types:
            value.shape = ir.serde.deserialize_type_proto_for_shape(types[value.name])
    for node_proto, node in zip(proto.node, graph, strict=True):
        for attribute in node_proto.attribute:
            if attribute.HasField("g"):
                _copy_types(attribute.g, node.attributes[attribute.name].as_graph())


def _ask_onnx_runtime(model: ir.Model, untyped: list[ir.Value]) -> None:
    """It has operators of its own, whose results only it can type."""
    proto = skeleton(model)
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name_of(value)) for value in untyped)
    with suppress(RefusedError):  # Lowering then names the nodes at fault.
        session = open_session(Delegate(proto.SerializeToString()), {}, threads=1, optimise=False)
        for value, output in zip(untyped, session.get_outputs(), strict=True):
            if output.type in _TENSOR_TYPES:
                value.type = ir.TensorType(_TENSOR_TYPES[output.type])
