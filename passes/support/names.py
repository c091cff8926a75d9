"""Makes names unique. onnx-ir's NameFixPass copies the scope for each subgraph, which is quadratic after fusion."""

from collections import Counter
from collections.abc import Container, Iterable

import onnx_ir as ir

from atc_det.passes.support.graphs import subgraphs


def make_names_unique(model: ir.Model) -> None:
    """A value's name differs from those in scope, and a node's from the others in its graph. Later ones change."""
    _Namer().name_graph(model.graph)


class _Namer:
    def __init__(self) -> None:
        self._named: set[ir.Value] = set()
        self._in_scope: set[str] = set()
        self._value_suffixes, self._node_suffixes = Counter[str](), Counter[str]()

    def name_graph(self, graph: ir.Graph) -> None:
        own = self._name_values((*graph.inputs, *graph.outputs, *graph.initializers.values()), graph)
        node_names: set[str] = set()
        for node in graph:
            node.name = take_name(node.name or "node", node_names, self._node_suffixes)
            own += self._name_values((*node.inputs, *node.outputs), graph)
            for inner in subgraphs(node):
                self.name_graph(inner)
        self._in_scope.difference_update(own)

    def _name_values(self, values: Iterable[ir.Value | None], graph: ir.Graph) -> list[str]:
        names = []
        for value in values:
            if value is not None and value not in self._named:
                self._named.add(value)
                names.append(take_name(value.name or "v", self._in_scope, self._value_suffixes, graph.initializers))
                value.name = names[-1]
        return names


def take_name(wanted: str, taken: set[str], suffixes: Counter[str], reserved: Container[str] = ()) -> str:
    """The wanted name, or the first with a suffix that is neither taken nor reserved. It is added to `taken`."""
    name = wanted
    while name in taken or (name != wanted and name in reserved):
        suffixes[wanted] += 1
        name = f"{wanted}_{suffixes[wanted]}"
    taken.add(name)
    return name
