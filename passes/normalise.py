"""Canonicalisation: gives one form to what exporters write in several. Needs: types.

Leaves: no Constant, CastLike or inference-time Dropout node, no Cast that changes nothing, no unused node, and names
that are unique in the model.
"""

import numpy as np
import onnx_ir as ir

from atc_det.passes.support.editing import remove_node, remove_unused, replace_by_constants, replace_values
from atc_det.passes.support.graphs import SOURCE_NAME, constant_of, dtype_of, sources_of
from atc_det.passes.support.names import make_names_unique

_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def normalise(model: ir.Model, level: int) -> None:
    make_names_unique(model)
    remove_unused(model)
    for graph in model.graphs():
        for node in graph:
            if node.domain == "" and node.op_type in _RULES:
                _RULES[node.op_type](graph, node)
    _remove_identities(model)
    remove_unused(model)
    make_names_unique(model)


def _remove_identities(model: ir.Model) -> None:
    """An Identity stays where an output would otherwise be an input, a weight, another output or a captured value."""
    sources: dict[ir.Value, ir.Value] = {}
    promoted: set[ir.Value] = set()
    for node in [node for node in model.graph.all_nodes() if (node.domain, node.op_type) == ("", "Identity")]:
        (read,), (result,) = node.inputs, node.outputs
        assert read is not None
        source = sources.get(read, read)
        is_inner = source.producer() is not None and not source.is_graph_output() and source not in promoted
        if result.is_graph_output():
            if not is_inner or source.graph is not node.graph:
                continue
            promoted.add(source)
            source.name, source.shape = result.name, result.shape
        elif is_inner:
            source.shape = None  # The two sides' recorded shapes may disagree.
        source.type = source.type or result.type
        sources[result] = source
        remove_node(node)
    replace_values(model, sources)


def _constant(graph: ir.Graph, node: ir.Node) -> None:
    if given := next((each for each in node.attributes.values() if each.name in ("value", *_CONSTANT_TYPES)), None):
        dtype = _CONSTANT_TYPES.get(given.name)
        replace_by_constants(node, [ir.tensor(np.array(given.value, dtype)) if dtype else given.as_tensor()])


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
        nodes = _all_ones(graph, node, node.outputs[1])
        for each in nodes:
            each.metadata_props[SOURCE_NAME] = sources_of(node)[0]
        ir.convenience.replace_nodes_and_values(graph, node, [], nodes, node.outputs[1:], nodes[-1].outputs)
    node.op_type = "Identity"
    node.attributes.clear()
    node.resize_inputs(1)
    node.resize_outputs(1)


def _all_ones(graph: ir.Graph, node: ir.Node, mask: ir.Value) -> list[ir.Node]:
    """Before opset 10 a mask has the data's type, and there may be no ConstantOfShape."""
    if mask.dtype is not None and mask.dtype.is_floating_point():
        zero = ir.val(f"{mask.name}/zero", const_value=ir.tensor(np.zeros((), mask.dtype.numpy())))
        graph.register_initializer(zero)
        return [ir.node("Pow", [node.inputs[0], zero])]
    shape = ir.node("Shape", node.inputs[:1])
    shape.outputs[0].dtype = ir.DataType.INT64
    return [shape, ir.node("ConstantOfShape", shape.outputs, {"value": ir.tensor(np.ones(1, np.bool_))})]


_RULES = {"Constant": _constant, "Cast": _cast, "CastLike": _cast_like, "Dropout": _dropout}
