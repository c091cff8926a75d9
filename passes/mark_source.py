"""Records the facts about the source graph that the bits depend on, before any option or rewriting can alter them.

Leaves: on each node, which inputs are weights, meaning that no graph input reaches them, not even through Shape. That
decides a product's chain length. On each random node, its index among the random nodes, which keys its numbers.
On the model, the number of its outputs, which decides the consumers that count: see support/liveness.py.
"""

import onnx_ir as ir

from atc_det.passes.support.graphs import RANDOM_PLACE, WEIGHT_INPUTS, reads, source_operator, subgraphs
from atc_det.passes.support.liveness import SOURCE_OUTPUT_COUNT


def mark_source(model: ir.Model, level: int) -> None:
    model.meta[SOURCE_OUTPUT_COUNT] = len(model.graph.outputs)
    _mark_weights(model.graph, set())
    random = (node for node in model.graph.all_nodes() if (declared := source_operator(node)) and declared.is_random)
    for place, node in enumerate(random):
        node.meta[RANDOM_PLACE] = place


def _mark_weights(graph: ir.Graph, from_inputs: set[ir.Value]) -> None:
    from_inputs.update(graph.inputs)
    for node in graph:
        node.meta[WEIGHT_INPUTS] = tuple(value not in from_inputs for value in node.inputs)
        for inner in subgraphs(node):
            _mark_weights(inner, from_inputs)
        if not from_inputs.isdisjoint(reads(node)):
            from_inputs.update(node.outputs)
