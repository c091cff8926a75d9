"""The determinism guarantees of an artifact: what its output bytes do not depend on."""

from collections.abc import Iterator
from typing import NamedTuple

from atc_det.inspection.recipes import plain_name
from atc_det.runtime.artifact import Artifact
from atc_det.runtime.ir.graph import Graph, Node

# Each promise's lowest level, and what it says that the bytes do not depend on.
_PROMISES = {
    "threads": (1, "the run, the process, the thread count or concurrent calls"),
    "batch": (2, "a sample's row, the batch size or its batch mates"),
    "padding": (2, "masked padding, or cached decoding against one full pass"),
    "order": (2, "the order of a sum's terms or of a scatter-add's updates"),
    "processor": (2, "the processor or the caller's floating-point mode"),
    "compilation": (2, "fusion, static or dynamic shapes, or the machine that compiled it"),
    "release": (2, "the release of atc-det that runs it"),
}
_NAMED_NODES = 3


class Promise(NamedTuple):
    """`status` is "holds", "not_made" (by this level) or "withdrawn" (for this model). `reason` says why not."""

    name: str
    independent_of: str
    status: str
    reason: str | None
    caveats: tuple[str, ...]

    @property
    def holds(self) -> bool:
        return self.status == "holds"


def promises(artifact: Artifact) -> dict[str, Promise]:
    """By name: threads, batch, padding, order, processor, compilation and release."""
    level, graph = artifact.manifest.level, artifact.graph
    quantisers = [node for node in _input_dependent(graph, set()) if plain_name(node) == "DynamicQuantizeLinear"]
    per_tensor = [node for node in quantisers if node.attributes.get("per", "tensor") == "tensor"]
    caveats = list(_caveats(graph, quantisers))

    def promise(name: str, lowest_level: int, subject: str) -> Promise:
        if level < lowest_level:
            return Promise(name, subject, "not_made", f"it needs level {lowest_level}", ())
        if per_tensor and name in ("batch", "padding"):
            reason = "DynamicQuantizeLinear takes one scale from the whole batch, padding included"
            return Promise(name, subject, "withdrawn", f"{reason}, in {_list(per_tensor)}", ())
        return Promise(name, subject, "holds", None, tuple(text for about, text in caveats if about == name))

    return {name: promise(name, *entry) for name, entry in _PROMISES.items()}


def withdrawals(artifact: Artifact) -> list[str]:
    """A notice for each reason why a promise of the artifact's level does not hold."""
    reasons = dict.fromkeys(each.reason for each in promises(artifact).values() if each.status == "withdrawn")
    return [f"A promise is withdrawn: {reason}." for reason in reasons]


def _input_dependent(graph: Graph, outer: set[str]) -> Iterator[Node]:
    """The nodes that depend on a graph input."""
    varying = outer | {value.name for value in graph.inputs}
    for node in graph.nodes:
        for inner in node.subgraphs.values():
            yield from _input_dependent(inner, varying.intersection(inner.captures))
        if not varying.isdisjoint(node.reads):
            varying.update(node.outputs)
            yield node


def _caveats(graph: Graph, quantisers: list[Node]) -> Iterator[tuple[str, str]]:
    nodes = list(graph.all_nodes())
    yield "batch", "a model that mixes samples by its own meaning is computed as written"
    yield "padding", "masked values must be finite, and positions must come from the mask or an input"
    if random := [node for node in nodes if node.is_random]:
        yield "threads", f"the seed and the stream count as inputs of {_list(random)}"
        yield "batch", "a sample's noise follows its sample id, which is its row unless sample_ids are given"
        yield "padding", "noise follows an element's coordinates, so left padding and cached decoding move it"
    if by_sample := [node for node in quantisers if node.attributes.get("per") == "sample"]:
        yield "padding", f"a sample's padding counts towards its scale in {_list(by_sample)}"
    if training := [node for node in nodes if plain_name(node) == "TrainingBatchNormalization"]:
        yield "batch", f"BatchNormalization takes its statistics from the batch in {_list(training)}"
    if delegated := [node for node in nodes if node.delegate]:
        yield "threads", f"ONNX Runtime runs {_list(delegated)}, on one thread"


def _list(nodes: list[Node]) -> str:
    names = ", ".join(repr((*node.sources, *node.outputs, node.op_type)[0]) for node in nodes[:_NAMED_NODES])
    more = f" and {len(nodes) - _NAMED_NODES} more" if len(nodes) > _NAMED_NODES else ""
    return f"the node{'s' * (len(nodes) > 1)} {names}{more}"
