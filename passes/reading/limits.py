"""Refuses a model whose nesting or inlining would exhaust the stack or the memory. Checked before inlining."""

import graphlib
from collections.abc import Mapping
from typing import NamedTuple

import onnx_ir as ir

from atc_det.passes.support.graphs import subgraphs
from atc_det.runtime.errors import AtcError, Code

# Protocol buffers cannot read subgraphs that are nested much deeper.
DEEPEST_SUBGRAPH = 30
DEEPEST_CALL = 64
MOST_FUNCTIONS = 10_000
MOST_INLINED_NODES = 500_000
MOST_INLINED_BYTES = 1 << 30
MOST_DENSIFIED_BYTES = 1 << 30


class _Size(NamedTuple):
    """The size of a graph after inlining. Calls count among the nodes; the bytes are those of its constants."""

    subgraph_depth: int = 0
    call_depth: int = 0
    nodes: int = 0
    nbytes: int = 0

    def plus(self, other: "_Size") -> "_Size":
        depths = max(self.subgraph_depth, other.subgraph_depth), max(self.call_depth, other.call_depth)
        return _Size(*depths, self.nodes + other.nodes, self.nbytes + other.nbytes)


def enforce_limits(model: ir.Model) -> None:
    refuse_past(MOST_FUNCTIONS, len(model.functions), "local functions")
    sizes: dict[ir.OperatorIdentifier, _Size] = {}
    for name in _callees_first(model.functions):
        sizes[name] = _measure(model.functions[name].graph, sizes)
    inlined = _measure(model.graph, sizes)
    if inlined.subgraph_depth > DEEPEST_SUBGRAPH:
        raise nested_too_deeply()
    refuse_past(DEEPEST_CALL, inlined.call_depth, "levels of function calls")
    if model.functions:
        written = _measure(model.graph, {})
        refuse_past(MOST_INLINED_NODES, inlined.nodes - written.nodes, "nodes in its functions, counting each call")
        copied = inlined.nbytes - written.nbytes
        refuse_past(MOST_INLINED_BYTES, copied, "bytes of constants in its functions, counting each call")


def nested_too_deeply() -> AtcError:
    problem = f"The model nests subgraphs past the limit of {DEEPEST_SUBGRAPH} levels"
    return AtcError(Code.PAST_LIMIT, f"{problem}. Export it with flatter control flow.")


def refuse_past(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise AtcError(Code.PAST_LIMIT, f"The model is past the limit of {limit:,} {what}. Export it with fewer.")


def _callees_first(functions: Mapping[ir.OperatorIdentifier, ir.Function]) -> list[ir.OperatorIdentifier]:
    callees = {
        name: [node.op_identifier() for node in function.all_nodes() if node.op_identifier() in functions]
        for name, function in functions.items()
    }
    try:
        return list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        problem = f"its function {error.args[1][0][1]!r} is recursive: the calls form a cycle"
        raise AtcError(Code.INVALID_MODEL, f"The model is not valid ONNX: {problem}. Export it again.") from None


def _measure(graph: ir.Graph, functions: Mapping[ir.OperatorIdentifier, _Size]) -> _Size:
    total = _Size(nodes=len(graph), nbytes=_bytes_held(graph))
    for node in graph:
        if callee := functions.get(node.op_identifier()):
            total = total.plus(callee._replace(call_depth=callee.call_depth + 1))
        for inner in (_measure(each, functions) for each in subgraphs(node)):
            total = total.plus(inner._replace(subgraph_depth=inner.subgraph_depth + 1))
    return total


def _bytes_held(graph: ir.Graph) -> int:
    attributes = (attribute for node in graph for attribute in node.attributes.values())
    tensors = [a.value for a in attributes if a.type == ir.AttributeType.TENSOR]
    tensors += (value.const_value for value in graph.initializers.values())
    return sum(tensor.size * element_bytes(tensor.dtype) for tensor in tensors if tensor is not None)


def element_bytes(dtype: ir.DataType) -> int:
    """In a NumPy array, where a string is a pointer."""
    return 8 if dtype in (ir.DataType.STRING, ir.DataType.UNDEFINED) else max(dtype.bitwidth // 8, 1)
