"""Records the two facts about the source graph that the bits depend on, before any option or rewriting can alter them.

Which inputs of each node are weights, values with no path from any graph input, not even through Shape: that decides
where a product's chain restarts. And each random node's place among the random nodes: that decides its numbers.
"""

import onnx_ir as ir

from atc_det.passes.support.graphs import RANDOM_PLACE, WEIGHT_INPUTS, reads, source_operator, subgraphs
from atc_det.runtime.operators.registry import OPERATORS


def mark_source(model: ir.Model, level: int) -> None:
    _mark_weights(model.graph, set())
    for place, node in enumerate(n for n in model.graph.all_nodes() if source_operator(n) and OPERATORS.is_random(n)):
        node.meta[RANDOM_PLACE] = place


def _mark_weights(graph: ir.Graph, from_inputs: set[ir.Value]) -> None:
    from_inputs.update(graph.inputs)
    for node in graph:
        node.meta[WEIGHT_INPUTS] = tuple(value not in from_inputs for value in node.inputs)
        for inner in subgraphs(node):
            _mark_weights(inner, from_inputs)
        if not from_inputs.isdisjoint(reads(node)):
            from_inputs.update(node.outputs)
