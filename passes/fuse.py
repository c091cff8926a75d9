"""Fuses elementwise nodes with each other, and into the epilogue of their producer. Needs: lowering.

Each node keeps its own rounding; only the loads and stores between them go. Leaves: Elementwise nodes with a `body`,
and nodes with an `epilogue`, whose first input is the node's result and whose others are the node's last inputs.
"""

import heapq
from collections.abc import Sequence

import onnx_ir as ir

from atc_det.passes.support.editing import replace_nodes, uses_of
from atc_det.passes.support.graphs import SOURCES, operator_of, sources_of, undelegated_graphs
from atc_det.passes.support.names import make_names_unique
from atc_det.runtime.ir.declarations import Role
from atc_det.runtime.ir.graph import DOMAIN
from atc_det.runtime.operators.registry import OPERATORS

# Keeps a fused expression within the interpreter's registers.
_LARGEST_GROUP = 24


def fuse(model: ir.Model, level: int) -> None:
    for graph in list(undelegated_graphs(model.graph)):
        positions = {node: index for index, node in enumerate(graph)}
        for node in reversed(positions):
            if node.graph is graph and _is_elementwise(node):
                _fuse_group(_group_ending_in(node, positions), positions, level)
    make_names_unique(model)


def produced_by(value: ir.Value | None, *names: str) -> ir.Node | None:
    """The value's producer, if that is one of these operators."""
    node = value.producer() if value else None
    declared = node and operator_of(node)
    return node if declared and declared.name in names else None


def _is_elementwise(node: ir.Node) -> bool:
    return (declared := operator_of(node)) is not None and declared.is_elementwise


def _feeds_only(node: ir.Node, group: Sequence[ir.Node]) -> bool:
    def is_fusable(consumer: ir.Node, index: int) -> bool:
        declared = operator_of(consumer)
        return consumer in group and declared is not None and declared.role(index) is Role.EXPRESSION

    result, *others = node.outputs
    return not others and not result.is_graph_output() and all(is_fusable(*use) for use in uses_of(result))


def _producers(node: ir.Node, positions: dict[ir.Node, int]) -> set[ir.Node]:
    return {producer for producer in node.predecessors() if producer in positions}


def _group_ending_in(last: ir.Node, positions: dict[ir.Node, int]) -> list[ir.Node]:
    """Visits candidates in reverse topological order, so that a node is considered after all of its consumers."""
    group, seen = [last], _producers(last, positions)
    candidates = sorted((-positions[node], node) for node in seen)
    while candidates and len(group) < _LARGEST_GROUP:
        _, node = heapq.heappop(candidates)
        if _is_elementwise(node) and _feeds_only(node, group):
            group.append(node)
            for producer in _producers(node, positions) - seen:
                seen.add(producer)
                heapq.heappush(candidates, (-positions[producer], producer))
    return group[::-1]


def _fuse_group(group: list[ir.Node], positions: dict[ir.Node, int], level: int) -> None:
    producers = {producer for node in group for producer in _producers(node, positions)}
    heads = [node for node in producers if (op := operator_of(node)) and op.takes_epilogue and _feeds_only(node, group)]
    if heads:
        head = max(heads, key=positions.__getitem__)
        extras = [value for value in _external_inputs(group) if value is not head.outputs[0]]
        attributes = [*head.attributes.values(), ir.AttrGraph("epilogue", _body(group, [head.outputs[0], *extras]))]
        fused = ir.Node(head.domain, head.op_type, [*head.inputs, *extras], attributes, name=head.name)
        replace_group([head, *group], fused)
    elif len(group) > 1:
        replace_by_body(group, "Elementwise", level)


def replace_by_body(group: list[ir.Node], op_type: str, level: int) -> None:
    inputs = _external_inputs(group)
    body = ir.AttrGraph("body", _body(group, inputs))
    replace_group(group, ir.Node(*OPERATORS[DOMAIN, op_type].emitted_as(level), inputs, [body], name=group[-1].name))


def _external_inputs(group: Sequence[ir.Node]) -> list[ir.Value]:
    return list(dict.fromkeys(v for node in group for v in node.inputs if v is not None and v.producer() not in group))


def replace_group(group: list[ir.Node], fused: ir.Node) -> None:
    fused.meta[SOURCES] = tuple(source for node in group for source in sources_of(node))
    replace_nodes(group, [fused], group[-1].outputs)


def _body(group: Sequence[ir.Node], inputs: Sequence[ir.Value]) -> ir.Graph:
    def inner(value: ir.Value) -> ir.Value:
        return ir.Value(name=f"{value.name}/fused", type=value.type)

    values: dict[ir.Value | None, ir.Value] = {value: inner(value) for value in inputs}
    nodes = []
    for node in group:
        values[node.outputs[0]] = result = inner(node.outputs[0])
        operands = [values.get(value) for value in node.inputs]
        nodes.append(ir.Node(node.domain, node.op_type, operands, node.attributes.values(), outputs=[result]))
        nodes[-1].meta[SOURCES] = sources_of(node)
    return ir.Graph([values[value] for value in inputs], [result], nodes=nodes, name="fused")
