"""Checks each node of a loaded artifact against its operator's declaration, as far as that needs no feeds."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any, get_origin

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.artifact.documents import InconsistentError
from atc_det.runtime.artifact.validate_graph import Constants, visible_constants
from atc_det.runtime.artifact.validate_subgraphs import subgraph_errors
from atc_det.runtime.errors import OperandError
from atc_det.runtime.ir.declarations import Operator, Role
from atc_det.runtime.ir.graph import LEVEL_PREFIXES, Constant, Graph, Node
from atc_det.runtime.ir.signatures import signature_errors
from atc_det.runtime.operators.registry import OPERATORS, find
from atc_det.runtime.packing import PackedWeight


def check_nodes(graph: Graph, level: int) -> None:
    """Raises InconsistentError, or OperandError for an operator that only a later release may have."""
    _check_graph(graph, {}, {value.name: value.dtype is not None for value in graph.inputs}, level)


def _check_graph(graph: Graph, outer: Constants, is_tensor: dict[str, bool], level: int) -> None:
    """`is_tensor` says whether a value is a tensor of numbers, the only kind that kernels take. Others are unknown."""
    constants = visible_constants(graph, outer)
    is_tensor |= dict.fromkeys(constants, True)
    for node in graph.nodes:
        if node.delegate:
            continue
        declared = _operator(node, level)
        if problem := next(_errors(node, declared, constants, is_tensor), None):
            raise InconsistentError(f"the {node} {problem}")
        for inner in node.subgraphs.values():
            _check_graph(inner, constants, {n: is_tensor[n] for n in inner.captures if n in is_tensor}, level)
        if not declared.is_on_host or _returns_sequences(declared):
            is_tensor.update(dict.fromkeys(filter(None, node.outputs), not declared.is_on_host))


def _operator(node: Node, level: int) -> Operator:
    found = find(node.domain, node.op_type)
    if found and found[1] in (0, level):
        return found[0]
    if node.op_type in (prefix + each.name for each in OPERATORS.values() for prefix in ("", *LEVEL_PREFIXES.values())):
        raise InconsistentError(f"the {node}, of the domain {node.domain!r}, does not belong at level {level}")
    raise OperandError(f"this release has no operator {node.op_type!r}")


def _errors(node: Node, declared: Operator, constants: Constants, is_tensor: dict[str, bool]) -> Iterator[str]:
    """Only the first is meaningful: each check relies on those before it."""
    yield from signature_errors(declared, node)
    yield from subgraph_errors(node, declared)
    own = len(node.own_inputs)
    # Input types are not known yet, so assume float32, for which no operator declines.
    if declared.declines and (reason := declared.declines(node.attributes, [np.dtype(np.float32)] * own)):
        yield f"has no defined result: {reason}"
    for index, name in enumerate(node.inputs):
        if not declared.is_on_host and is_tensor.get(name) is False:
            yield f"cannot take {name!r}, which is no tensor of numbers"
        if declared.is_on_host and is_tensor.get(name) and get_origin(declared.annotation(index)) is list:
            yield f"cannot take {name!r}, which is no sequence"
        if (stored := constants.get(name)) is not None:
            yield from _constant_errors(node, declared, index, stored, is_own=index < own)


def _constant_errors(node: Node, declared: Operator, index: int, stored: Constant, is_own: bool) -> Iterator[str]:
    if is_own and stored.dtype not in declared.accepted(index)[1]:
        yield f"cannot take the constant {node.inputs[index]!r}, of type {stored.dtype}"
    if isinstance(stored, PackedWeight):
        if not (is_own and declared.layout and declared.role(index) is Role.WEIGHT):
            yield f"cannot take {node.inputs[index]!r} as a packed weight"
        # None means only that this release would not pack it. Planning checks the layout again.
        elif declared.layout(node.attributes, stored.shape) not in (None, stored.layout):
            yield f"cannot take {node.inputs[index]!r} packed as {stored.layout}"


@cache
def _returns_sequences(declared: Operator) -> bool:
    returned = inspect.signature(declared.function).return_annotation
    return bool(returned == (list[list[NDArray[Any]]] if "outputs" in declared.parameters else list[NDArray[Any]]))
