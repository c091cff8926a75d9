"""The source graph's structure, which `inspect` draws beside the emitted graph. docs/artifact.md specifies it."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

import onnx_ir as ir

from atc_det.passes.support.graphs import name_of
from atc_det.passes.support.names import take_name
from atc_det.passes.writing.emit import describe


def outline(model: ir.Model) -> bytes:
    """Needs: a name on each node. Leaves: no name twice, so that an emitted node's `sources` are unambiguous."""
    nodes, seen, suffixes = list(model.graph.all_nodes()), set[str](), Counter[str]()
    taken = {node.name or "" for node in nodes}
    for node in nodes:
        if (name := node.name or "") in seen:
            node.name = take_name(name, taken, suffixes)
        seen.add(name)
    return json.dumps(_graph(model.graph), separators=(",", ":")).encode()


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
