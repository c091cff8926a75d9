"""Cuts a graph into stages: segments, which run as one tape, and the nodes between them, which run from Python.

A segment also ends where a later shape depends on its data, since planning must then wait for that value.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from atc_det.runtime.ir.declarations import Role
from atc_det.runtime.ir.graph import Graph, Node
from atc_det.runtime.operators.dispatch import input_roles, operator_of

_READ_WHILE_PLANNING = Role.KNOWN, Role.INTS


@dataclass(frozen=True)
class Segment:
    nodes: tuple[Node, ...]
    reads: tuple[str, ...]
    outputs: tuple[str, ...]
    # The values that planning reads. Nodes that make one run while planning, and inputs among them key the plan.
    known: frozenset[str]


def cut(graph: Graph, constants: Collection[str]) -> list[Segment | Node]:
    """`constants` are the graph's own and those of the graphs around it."""
    stages: list[Segment | Node] = []
    read_later = {value.name for value in graph.outputs}
    for group in reversed(list(_groups(graph, constants))):
        stages.append(_segment(group, constants, read_later) if isinstance(group, list) else group)
        read_later.update(stages[-1].reads)
    return stages[::-1]


def _inputs(node: Node) -> Iterator[tuple[str, Role]]:
    return ((name, role) for name, role in zip(node.inputs, input_roles(node), strict=True) if name)


def _groups(graph: Graph, constants: Collection[str]) -> Iterator[list[Node] | Node]:
    from_shapes = set(constants)  # Values that follow from shapes and constants alone.
    group: list[Node] = []
    pending: set[str] = set()  # Values that the open group computes from data.
    for node in graph.nodes:
        stands_alone = node.delegate or operator_of(node)[0].is_on_host
        must_wait = stands_alone or any(
            name in pending and role in _READ_WHILE_PLANNING for name, role in _inputs(node)
        )
        if must_wait and group:
            yield group
            group, pending = [], set()
        if stands_alone:
            yield node
            continue
        group.append(node)
        is_from_shapes = all(name in from_shapes or role is Role.SHAPED for name, role in _inputs(node))
        (from_shapes if is_from_shapes else pending).update(node.outputs)
    if group:
        yield group


def _segment(nodes: list[Node], constants: Collection[str], read_later: set[str]) -> Segment:
    made = dict.fromkeys(name for node in nodes for name in node.outputs if name)
    read = dict.fromkeys(name for node in nodes for name in node.inputs if name)
    known: set[str] = set()
    for node in reversed(nodes):
        is_eager = not known.isdisjoint(node.outputs)
        for name, role in _inputs(node):
            if role in _READ_WHILE_PLANNING or (is_eager and role is not Role.SHAPED):
                known.add(name)
    inputs = tuple(name for name in read if name not in made and name not in constants)
    return Segment(tuple(nodes), inputs, tuple(name for name in made if name in read_later), frozenset(known))
