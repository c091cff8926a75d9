"""Records which inputs of each node are weights: values with no path from any graph input, not even through Shape.

That decides where a product's chain restarts. It runs before any rewriting, so no option or folding can change it.
"""

import onnx_ir as ir

from atc_det.passes.graphs import WEIGHT_INPUTS, reads, subgraphs


def mark_weights(model: ir.Model, level: int) -> None:
    _mark(model.graph, set())


def _mark(graph: ir.Graph, from_inputs: set[ir.Value]) -> None:
    from_inputs.update(graph.inputs)
    for node in graph:
        node.meta[WEIGHT_INPUTS] = tuple(value not in from_inputs for value in node.inputs)
        for inner in subgraphs(node):
            _mark(inner, from_inputs)
        if not from_inputs.isdisjoint(reads(node)):
            from_inputs.update(node.outputs)
