"""Which nodes the source model's outputs need.

A pass that chooses a value's arithmetic by its consumers counts only those. The bits then stay the same when a later
step keeps more of the graph, by adding outputs after the source's own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import onnx_ir as ir

from atc_det.passes.support.graphs import reads, with_nested

# A key of a model's `meta`: how many outputs the source has.
SOURCE_OUTPUT_COUNT = "source_output_count"


def needed_for(values: Iterable[ir.Value], graph: ir.Graph) -> set[ir.Node]:
    """With the nodes of their subgraphs."""
    wanted, needed = set(values), set[ir.Node]()
    for node in reversed(graph):
        if not wanted.isdisjoint(node.outputs):
            needed.update(with_nested(node))
            wanted.update(reads(node))
    return needed


def dead_nodes(model: ir.Model) -> set[ir.Node]:
    """Those that only the added outputs need. Needs: no unused node."""
    graph, count = model.graph, model.meta[SOURCE_OUTPUT_COUNT]
    return set(graph.all_nodes()) - needed_for(graph.outputs[:count], graph) if graph.outputs[count:] else set()


@contextmanager
def without_dead_uses(model: ir.Model) -> Iterator[None]:
    """Detaches dead nodes from live values, and added outputs from all. No value may be replaced meanwhile."""
    dead = dead_nodes(model)
    added = {value.producer() for value in model.graph.outputs[model.meta[SOURCE_OUTPUT_COUNT] :]}
    uses = [
        (node, index, value)
        for node in model.graph.all_nodes()
        if node in dead
        for index, value in enumerate(node.inputs)
        if value and value.producer() and (node in added or value.producer() not in dead)
    ]
    for node, index, _ in uses:
        node.replace_input_with(index, None)
    yield
    for node, index, value in uses:
        node.replace_input_with(index, value)
