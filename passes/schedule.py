"""Sinks the arithmetic on inputs' shapes to its first use. Needs: lowering.

Some exporters take the Shape of every layer's KV cache at the top. Once sunk, equal layers can share a plan.
"""

import onnx_ir as ir

from atc_det.passes.support.graphs import reads, undelegated_graphs


def schedule(model: ir.Model, level: int) -> None:
    for graph in undelegated_graphs(model.graph):
        deferred: dict[ir.Node | None, int] = {}
        order: list[ir.Node] = []
        for position, node in enumerate(graph):
            if _is_shape_arithmetic(node, deferred):
                deferred[node] = position
            else:
                order += sorted(_take_needed(node, deferred), key=deferred.pop)
                order.append(node)
        order += filter(None, deferred)
        graph.remove(order)
        graph.extend(order)


def _is_shape_arithmetic(node: ir.Node, deferred: dict[ir.Node | None, int]) -> bool:
    if node.op_type == "Shape":
        return all(value.is_graph_input() for value in reads(node))
    is_integer = all(value.dtype == ir.DataType.INT64 for value in node.outputs)
    return is_integer and all(value.is_initializer() or value.producer() in deferred for value in reads(node))


def _take_needed(node: ir.Node, deferred: dict[ir.Node | None, int]) -> set[ir.Node]:
    needed, pending = set(), [node]
    while pending:
        for value in reads(pending.pop()):
            if (producer := value.producer()) and producer in deferred and producer not in needed:
                needed.add(producer)
                pending.append(producer)
    return needed
