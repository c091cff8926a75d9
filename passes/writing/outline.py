"""The source graph's structure, which `inspect` draws beside the emitted graph. docs/artifact.md specifies it."""

import itertools
import json
from dataclasses import asdict
from typing import Any

import onnx_ir as ir

from atc_det.passes.support.graphs import name_of
from atc_det.passes.writing.emit import describe


def outline(model: ir.Model) -> bytes:
    """Needs: a name on each node. Leaves: no name twice, so that an emitted node's `sources` are unambiguous."""
    _number_repeated_names(list(model.graph.all_nodes()))
    return json.dumps(_graph(model.graph), separators=(",", ":")).encode()


def _number_repeated_names(nodes: list[ir.Node]) -> None:
    taken = {node.name for node in nodes}
    numbers: dict[str | None, itertools.count[int]] = {}
    for node in nodes:
        if node.name in numbers:
            candidates = (f"{node.name}_{number}" for number in numbers[node.name])
            node.name = next(name for name in candidates if name not in taken)
            taken.add(node.name)
        else:
            numbers[node.name] = itertools.count(1)


def _graph(graph: ir.Graph) -> dict[str, Any]:
    return {
        "inputs": [asdict(describe(value)) for value in graph.inputs],
        "outputs": [asdict(describe(value)) for value in graph.outputs],
        "constants": [asdict(describe(value)) for value in graph.initializers.values()],
        "nodes": [_node(node) for node in graph],
    }


def _node(node: ir.Node) -> dict[str, Any]:
    bodies = (each for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH)
    return {
        "name": node.name,
        "op_type": node.op_type,
        "domain": node.domain,
        "inputs": [*map(name_of, node.inputs)],
        "outputs": [*map(name_of, node.outputs)],
        "graphs": {body.name: _graph(body.as_graph()) for body in bodies},
    }
