"""Makes names unique. onnx-ir's NameFixPass copies the scope for each subgraph, which is quadratic after fusion."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator

import onnx_ir as ir

from atc_det.passes.support.graphs import subgraphs


def make_names_unique(model: ir.Model) -> None:
    """A value's name differs from those in scope, and a node's from the others in its graph. Later ones change."""
    named, in_scope = set[ir.Value](), set[str]()
    value_suffixes, node_suffixes = Counter[str](), Counter[str]()

    def name_values(values: Iterable[ir.Value | None], graph: ir.Graph) -> Iterator[str]:
        for value in values:
            if value is not None and value not in named:
                named.add(value)
                value.name = name = take_name(value.name or "v", in_scope, value_suffixes, graph.initializers)
                yield name

    def name_graph(graph: ir.Graph) -> None:
        own = list(name_values((*graph.inputs, *graph.outputs, *graph.initializers.values()), graph))
        node_names: set[str] = set()
        for node in graph:
            node.name = take_name(node.name or "node", node_names, node_suffixes)
            own += name_values((*node.inputs, *node.outputs), graph)
            for inner in subgraphs(node):
                name_graph(inner)
        in_scope.difference_update(own)

    name_graph(model.graph)


def take_name(wanted: str, taken: set[str], suffixes: Counter[str], reserved: Container[str] = ()) -> str:
    """The wanted name, or the first with a suffix that is neither taken nor reserved. It is added to `taken`."""
    name = wanted
    while name in taken or (name != wanted and name in reserved):
        suffixes[wanted] += 1
        name = f"{wanted}_{suffixes[wanted]}"
    taken.add(name)
    return name
