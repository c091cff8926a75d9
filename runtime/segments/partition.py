"""Cuts a graph into stages: segments, which run as one tape, and the nodes between them, which run from Python.

A segment also ends where a later shape depends on its data, since the next one's size program must wait for that value.
"""

import math
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field

from atc_det.runtime.ir.declarations import Role
from atc_det.runtime.ir.graph import Constant, Graph, Node, ValueInfo
from atc_det.runtime.operators.dispatch import input_roles, operator_of

_READ_WHILE_PLANNING = Role.KNOWN, Role.INTS
# A fed tensor of integers up to this size may be an option or a count, which the size program can work on.
_FEW_INTEGERS = 8


@dataclass(frozen=True)
class Segment:
    nodes: Sequence[Node]
    reads: tuple[str, ...]
    outputs: tuple[str, ...]
    # The values that planning reads. Nodes that make one are computed by the size program.
    known: frozenset[str] = frozenset()
    constants: Mapping[str, Constant] = field(default_factory=dict)
    # For each If among the nodes, by its index: the branch for true, and the one for false.
    branches: Mapping[int, Sequence["Segment"]] = field(default_factory=dict)


def cut(graph: Graph, constants: Mapping[str, Constant]) -> list[Segment | Node]:
    """`constants` are the graph's own and those of the graphs around it."""
    early = dict.fromkeys([*constants, *(value.name for value in graph.inputs if _is_few_integers(value))], True)
    stages: list[Segment | Node] = []
    groups = list(_groups(graph, early))
    read_later, known_later = {value.name for value in graph.outputs}, set[str]()
    for group in reversed(groups):
        if isinstance(group, list):
            made = [name for node in group for name in node.outputs if name in read_later]
            stages.append(segment := _segment(group, constants, made, known_later.intersection(made)))
            known_later.update(name for name in segment.known if early.get(name))
        else:
            stages.append(group)
        read_later.update(stages[-1].reads)
    return stages[::-1]


def _is_few_integers(value: ValueInfo) -> bool:
    if value.dtype is None or value.dtype.kind not in "iub" or value.shape is None:
        return False
    return math.prod(size if isinstance(size, int) else math.inf for size in value.shape) <= _FEW_INTEGERS


def _inputs(node: Node) -> Iterator[tuple[str, Role]]:
    return ((name, role) for name, role in zip(node.inputs, input_roles(node), strict=True) if name)


def _branches(node: Node) -> list[Graph]:
    names = ("then_branch", "else_branch") if not node.delegate and operator_of(node)[0].name == "If" else ()
    return [node.attributes[name] for name in names]


def _groups(graph: Graph, early: MutableMapping[str, bool]) -> Iterator[list[Node] | Node]:
    """Notes in `early` whether each value follows from shapes, constants and few fed integers alone."""
    group, pending = list[Node](), set[str]()  # The values that the open group computes from data.
    for node in graph.nodes:
        analysis = _analyse(node, early)
        if group and (analysis is None or not pending.isdisjoint(analysis[0])):
            yield group
            group, pending = [], set()
        early.update(zip(node.outputs, analysis[1] if analysis else [False] * len(node.outputs), strict=True))
        if analysis is None:
            yield node
        else:
            group.append(node)
            pending.update(name for name in node.outputs if not early[name])
    if group:
        yield group


def _analyse(node: Node, early: MutableMapping[str, bool]) -> tuple[Collection[str], list[bool]] | None:
    """What planning the node reads, and which of its outputs are early. None if it must run from Python."""
    if branches := _branches(node):
        read, are_early = {node.inputs[0]}, [bool(early.get(node.inputs[0]))] * len(node.outputs)
        for branch in branches:
            inner = ChainMap(dict.fromkeys(branch.constants, True), early)
            groups = list(_groups(branch, inner))
            are_tensors = all(value.name in inner.maps[0] or value.dtype is not None for value in branch.outputs)
            if len(groups) > 1 or any(isinstance(group, Node) for group in groups) or not are_tensors:
                return None
            read |= _branch(branch, {}, ()).known.intersection(branch.captures)
            are_early = [both and bool(inner.get(v.name)) for both, v in zip(are_early, branch.outputs, strict=True)]
        return read, are_early
    if node.delegate or (declared := operator_of(node)[0]).is_on_host:
        return None
    inputs = list(_inputs(node))
    is_early = declared.is_elementwise or bool(declared.moves) or declared.on_sizes
    is_early = is_early and all(early.get(name) or role is Role.SHAPED for name, role in inputs)
    return [name for name, role in inputs if role in _READ_WHILE_PLANNING], [is_early] * len(node.outputs)


def _branch(graph: Graph, outer: Mapping[str, Constant], known_outputs: Collection[int]) -> Segment:
    names, constants = [value.name for value in graph.outputs], ChainMap(graph.constants, outer)  # type: ignore[arg-type]
    return _segment(graph.nodes, constants, names, {names[index] for index in known_outputs})


def _segment(
    nodes: Sequence[Node], constants: Mapping[str, Constant], outputs: Sequence[str], known: set[str]
) -> Segment:
    branches = {}
    for index, node in reversed(list(enumerate(nodes))):
        wanted = [position for position, name in enumerate(node.outputs) if name in known]
        if graphs := _branches(node):
            branches[index] = [_branch(graph, constants, wanted) for graph in graphs]
            known |= {node.inputs[0], *(name for each in branches[index] for name in each.reads if name in each.known)}
            continue
        for name, role in _inputs(node):
            if role in _READ_WHILE_PLANNING or (wanted and role is not Role.SHAPED):
                known.add(name)
    made = {name for node in nodes for name in node.outputs}
    read = dict.fromkeys(
        name for names in (*(node.reads for node in nodes), outputs) for name in names if name not in made
    )
    stored = {name: constants[name] for name in read if name in constants}
    reads = tuple(name for name in read if name not in stored)
    return Segment(nodes, reads, tuple(outputs), frozenset(known), stored, branches)
