"""Moves the arithmetic on inputs' shapes down to where it is first needed. Needs: lowering.

Some exporters measure every layer's KV cache at the top. Once moved, the layers look alike and share their plans.
"""

import onnx_ir as ir

from atc_det.passes.support.graphs import own_graphs, reads


def schedule(model: ir.Model, level: int) -> None:
    for graph in own_graphs(model.graph):
        waiting: dict[ir.Node | None, int] = {}
        order: list[ir.Node] = []
        for place, node in enumerate(graph):
            if _is_about_shapes(node, waiting):
                waiting[node] = place
            else:
                order += sorted(_take_needed(node, waiting), key=waiting.pop)
                order.append(node)
        order += filter(None, waiting)
        graph.remove(order)
        graph.extend(order)


def _is_about_shapes(node: ir.Node, waiting: dict[ir.Node | None, int]) -> bool:
    if node.op_type == "Shape":
        return all(value.is_graph_input() for value in reads(node))
    is_whole = all(value.dtype == ir.DataType.INT64 for value in node.outputs)
    return is_whole and all(value.is_initializer() or value.producer() in waiting for value in reads(node))


def _take_needed(node: ir.Node, waiting: dict[ir.Node | None, int]) -> set[ir.Node]:
    needed, pending = set(), [node]
    while pending:
        for value in reads(pending.pop()):
            if (maker := value.producer()) and maker in waiting and maker not in needed:
                needed.add(maker)
                pending.append(maker)
    return needed
