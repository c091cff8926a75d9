"""Checks that a loaded node's subgraphs fit it: branches, loop bodies, fused bodies and epilogues."""

from collections.abc import Iterator

from atc_det.runtime.ir.declarations import Operator, Role
from atc_det.runtime.ir.graph import Graph, Node
from atc_det.runtime.operators.registry import find


def subgraph_errors(node: Node, declared: Operator) -> Iterator[str]:
    for name, body in node.subgraphs.items():
        if declared.is_on_host:
            if not _fits_control_flow(node, declared.name, body):
                yield f"has inputs or outputs that do not fit its {name}"
            continue
        is_closed = body.nodes and not body.constants and not body.captures
        if not is_closed or any(each.delegate or len(each.outputs) != 1 or "" in each.outputs for each in body.nodes):
            yield f"has a fused {name} that is not made of its own inputs and of nodes with one output"
        if [value.name for value in body.outputs] != [*body.nodes[-1].outputs]:
            yield f"has a fused {name} whose output is not that of its last node"
        if name == "body" and len(body.inputs) != len(node.inputs):
            yield "has inputs that do not fit its body"
        if not (_is_attention(body) if declared.name == "AttentionBlock" else _is_elementwise(body)):
            yield f"has nodes in its {name} that cannot be fused so"


def _is_elementwise(body: Graph) -> bool:
    """Intermediate results are never stored, so only an expression input can take one. Unknown operators fail later."""
    produced = {node.outputs[0] for node in body.nodes}
    for node in body.nodes:
        if found := find(node.domain, node.op_type):
            roles = (found[0].role(index) for index, name in enumerate(node.inputs) if name in produced)
            if not found[0].is_elementwise or any(role is not Role.EXPRESSION for role in roles):
                return False
    return True


def _is_attention(body: Graph) -> bool:
    names = [(found := find(node.domain, node.op_type)) and found[0].name for node in body.nodes]
    if names != ["MatMul", "Softmax", "MatMul"]:
        return False
    scores, softmax, mixing = body.nodes
    is_chained = softmax.inputs[:1] == scores.outputs and mixing.inputs[:1] == softmax.outputs
    return is_chained and {*scores.outputs, *softmax.outputs}.isdisjoint((*softmax.inputs[1:], *mixing.inputs[1:]))


def _fits_control_flow(node: Node, name: str, body: Graph) -> bool:
    inputs, outputs, has = len(node.inputs), len(node.outputs), (len(body.inputs), len(body.outputs))
    if name == "If":
        return has == (0, outputs)
    if name == "Loop":
        carried = max(inputs - 2, 0)
        return has == (2 + carried, 1 + outputs) and carried <= outputs
    if "num_scan_inputs" in node.attributes:
        inputs -= name == "BatchedScan"  # Its first input holds the sequence lengths.
        states: int = inputs - node.attributes["num_scan_inputs"]
        return has == (inputs, outputs) and 0 <= states < inputs and states <= outputs
    return has == (inputs, outputs)
