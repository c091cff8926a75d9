"""Gathers the nodes that a level cannot take into one message."""

from collections import defaultdict

import onnx_ir as ir

from atc_det.passes.delegates import delegate_node, try_to_load
from atc_det.passes.graphs import reads, schema_of
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.execution.delegation import RefusedError

_ADVICE = {
    0: "Export the model without them.",
    1: "Export the model without them, or try level 0, which promises nothing.",
    2: "Export the model without them, or try --deterministic_level=1, which can leave them to ONNX Runtime.",
}


class Refusals:
    def __init__(self, level: int) -> None:
        self._level = level
        self._nodes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, node: ir.Node, reason: str) -> None:
        self._nodes[f"{node.domain}::{node.op_type}".removeprefix("::"), reason].append(repr(node.name))

    def raise_if_any(self) -> None:
        if self._nodes:
            lines = [f"  {kind}: {reason}. Nodes: {', '.join(names)}" for (kind, reason), names in self._nodes.items()]
            heading = f"Level {self._level} cannot compile these operators:"
            raise AtcError(Code.UNSUPPORTED, "\n".join([heading, *lines, _ADVICE[self._level]]))


def why_onnx_runtime_refuses(model: ir.Model, node: ir.Node) -> str | None:
    if any(value.type is None for value in reads(node)):
        is_known = schema_of(node, model.opset_imports) or node.domain == "com.microsoft"
        return None if is_known else "ONNX Runtime does not know it"
    try:
        try_to_load(model, delegate_node(model, node)[0])
    except RefusedError as error:
        if "is not a registered" in str(error) or "No Op registered" in str(error):
            return "ONNX Runtime does not know it"
        return "ONNX Runtime cannot run it with these types and attributes"
    return None
