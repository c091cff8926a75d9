"""Chooses the layout in which each product's weight is stored. Needs: folding.

Leaves: a layout on those initializers. A weight whose consumers want different layouts is copied for each.
"""

from collections import defaultdict

import onnx_ir as ir

from atc_det.passes.support.editing import remove_unused
from atc_det.passes.support.graphs import LAYOUT, dtype_of, operator_of, undelegated_graphs
from atc_det.passes.support.names import make_names_unique
from atc_det.passes.writing.emit import emit_node
from atc_det.runtime.ir.declarations import Role
from atc_det.runtime.packing import Panels


def pack(model: ir.Model, level: int) -> None:
    for graph in undelegated_graphs(model.graph):
        for weight in list(graph.initializers.values()):
            consumers: defaultdict[Panels | None, list[tuple[ir.Node, int]]] = defaultdict(list)
            for use in weight.uses():
                consumers[_layout_wanted(weight, *use)].append(use)
            if len(consumers) == 1 and not weight.is_graph_output():
                (weight.meta[LAYOUT],) = consumers
                continue
            for layout, uses in consumers.items():
                if layout:
                    _copy_for(graph, weight, layout, uses)
    remove_unused(model)
    make_names_unique(model)


def _layout_wanted(weight: ir.Value, node: ir.Node, index: int) -> Panels | None:
    declared = operator_of(node)
    assert weight.const_value is not None
    if not (declared and declared.layout and declared.role(index) is Role.WEIGHT):
        return None
    emitted, shape = emit_node(node), tuple(weight.const_value.shape.numpy())
    layout = declared.layout(emitted.attributes, shape) if index < len(emitted.own_inputs) else None
    return layout if layout and (dtype := dtype_of(weight)) is not None and layout.fits(shape, dtype) else None


def _copy_for(graph: ir.Graph, weight: ir.Value, layout: Panels, uses: list[tuple[ir.Node, int]]) -> None:
    assert weight.const_value is not None
    name = f"{weight.name}/packed"
    while name in graph.initializers:
        name += "'"
    copy = ir.val(name, const_value=ir.tensor(weight.const_value.numpy()), type=weight.type, shape=weight.shape)
    copy.meta[LAYOUT] = layout
    graph.register_initializer(copy)
    for node, index in uses:
        node.replace_input_with(index, copy)
