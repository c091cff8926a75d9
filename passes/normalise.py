"""Gives one spelling to what exporters spell in several ways. Needs: types.

Leaves: no Constant, CastLike or inference-time Dropout node, no Cast that changes nothing, no unused node, and names
that are unique in the model.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from atc_det.passes.graphs import constant_of, dtype_of, make_constant

_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def normalise(model: ir.Model, level: int) -> None:
    common.NameFixPass()(model)
    common.RemoveUnusedNodesPass()(model)
    for graph in model.graphs():
        for node in graph:
            if node.domain == "" and node.op_type in _RULES:
                _RULES[node.op_type](graph, node)
    _forget_shapes_around_identities(model.graph)
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)


def _forget_shapes_around_identities(graph: ir.Graph) -> None:
    """Elimination merges the two sides' recorded shapes, so a wrong one would fail it, or narrow a graph input."""
    for node in graph.all_nodes():
        if (node.domain, node.op_type) == ("", "Identity"):
            for value in (*node.inputs, *node.outputs):
                if value and value.producer() and not value.is_graph_output():
                    value.shape = None


def _constant(graph: ir.Graph, node: ir.Node) -> None:
    for name, attribute in node.attributes.items():
        if name == "value":
            make_constant(graph, node.outputs[0], attribute.as_tensor())
        elif name in _CONSTANT_TYPES:
            make_constant(graph, node.outputs[0], ir.tensor(np.array(attribute.value, _CONSTANT_TYPES[name])))


def _cast_like(graph: ir.Graph, node: ir.Node) -> None:
    if (model := node.inputs[1]) and model.dtype is not None:
        node.op_type = "Cast"
        node.attributes["to"] = ir.AttrInt64("to", model.dtype)
        node.resize_inputs(1)
        _cast(graph, node)


def _cast(graph: ir.Graph, node: ir.Node) -> None:
    if (x := node.inputs[0]) and dtype_of(x) is not None and x.dtype == node.attributes.get_int("to"):
        node.op_type = "Identity"
        node.attributes.clear()


def _dropout(graph: ir.Graph, node: ir.Node) -> None:
    mode = node.inputs[2] if len(node.inputs) > 2 else None
    if mode and ((is_training := constant_of(mode)) is None or is_training.any()):
        return
    if len(node.outputs) > 1:
        mask = node.outputs[1]
        shape = ir.node("Shape", node.inputs[:1], name=node.name)
        shape.outputs[0].dtype = ir.DataType.INT64
        ones = ir.tensor(np.ones(1, mask.dtype.numpy() if mask.dtype else np.bool_))
        kept = ir.node("ConstantOfShape", shape.outputs, {"value": ones}, name=node.name)
        graph.insert_after(node, [shape, kept])
        ir.convenience.replace_nodes_and_values(graph, node, [], [], [mask], kept.outputs)
    node.op_type = "Identity"
    node.attributes.clear()
    node.resize_inputs(1)
    node.resize_outputs(1)


_RULES = {"Constant": _constant, "Cast": _cast, "CastLike": _cast_like, "Dropout": _dropout}
