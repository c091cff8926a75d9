"""Runs an artifact one source node at a time. Only the values that later nodes read stay in memory."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from atc_det.diagnostics.distances import fingerprint
from atc_det.inspection.recipes import plain_name
from atc_det.runtime.artifact import Artifact
from atc_det.runtime.feeds import checked_feeds, noise_feeds
from atc_det.runtime.ir.declarations import Role
from atc_det.runtime.ir.graph import Node
from atc_det.runtime.operators.registry import OPERATORS

# The compiler removes these where they change nothing.
_COPIES = "Identity", "Cast", "CastLike", "Dropout"


class Run(NamedTuple):
    feeds: dict[str, Any]
    sample_ids: list[int] | None = None


class Steps(Protocol):
    """A graph with nothing fused, whose nodes can run alone."""

    nodes: list[Node]
    constant_shapes: dict[str, tuple[int, ...]]

    def run(self, node: Node, scopes: Sequence[Mapping[str, Any]], threads: int, seed: int | None) -> list[list[Any]]:
        """The node's named outputs for each scope."""


class Tracer:
    def __init__(self, artifact: Artifact) -> None:
        self._artifact = artifact
        self._steps: Steps
        if artifact.manifest.level == 0:
            from atc_det.diagnostics.onnx_steps import OnnxSteps

            self._steps = OnnxSteps(artifact)
        else:
            from atc_det.diagnostics.kernel_steps import KernelSteps

            self._steps = KernelSteps(artifact.graph)
        self.nodes = self._steps.nodes

    def walk(self, runs: Sequence[Run], threads: int, seed: int | None = None) -> Iterator[tuple[Node, str, list[Any]]]:
        """Yields each node with the name of each of its outputs, and what that holds in each run."""
        scopes = [self._scope(run, seed) for run in runs]
        last_readers = {name: index for index, node in enumerate(self.nodes) for name in node.reads}
        for index, node in enumerate(self.nodes):
            names = [name for name in node.outputs if name]
            results = self._steps.run(node, scopes, threads, seed)
            for scope, values in zip(scopes, results, strict=True):
                scope.update(zip(names, values, strict=True))
            yield from ((node, name, [scope[name] for scope in scopes]) for name in names)
            for name in (*node.reads, *names):
                if last_readers.get(name, index) == index:
                    for scope in scopes:
                        scope.pop(name, None)

    def _scope(self, run: Run, seed: int | None) -> dict[str, Any]:
        graph, seed = self._artifact.graph, self._artifact.manifest.options["seed"] if seed is None else seed
        return checked_feeds(graph, run.feeds) | noise_feeds(graph, seed, 0, run.sample_ids)

    def fingerprints(self, run: Run, threads: int) -> dict[str, str]:
        return {name: fingerprint(value) for _, name, (value,) in self.walk([run], threads)}

    @cached_property
    def from_data(self) -> set[str]:
        """The values that follow from the inputs' contents or from chance, not from shapes and weights alone."""
        names = {value.name for value in self._artifact.graph.inputs}
        for node in self.nodes:
            declared = OPERATORS.of(node.domain, node.op_type)
            reads_data = not (declared and declared.role(0) is Role.SHAPED) and not names.isdisjoint(node.reads)
            if reads_data or OPERATORS.is_random(node.domain, node.op_type):
                names.update(node.outputs)
        return names

    def readers(self, name: str) -> Iterator[tuple[Node, int]]:
        """The nodes that read a value or a rearrangement of it, each with the place among its inputs."""
        copies = {name}
        for node in self.nodes:
            for place in (place for place, read in enumerate(node.inputs) if read in copies):
                yield node, place
                declared = OPERATORS.of(node.domain, node.op_type)
                if declared and (place in declared.moves or declared.name == "Cast"):
                    copies.update(node.outputs)

    def table_rows(self, name: str) -> int | None:
        """The length of the shortest table in which the input's values are looked up."""
        lookups = (node for node, place in self.readers(name) if (plain_name(node), place) == ("Gather", 1))
        shapes = ((self._steps.constant_shapes.get(n.inputs[0]), n.attributes.get("axis", 0)) for n in lookups)
        return min((shape[axis] for shape, axis in shapes if shape), default=None)

    def source_of(self, node: Node) -> tuple[str, str]:
        """The name and the operator of the source model's node."""
        name = (*node.sources, *node.outputs)[0]
        return name, self._outline[name]["op_type"] if name in self._outline else plain_name(node)

    @cached_property
    def source_tensors(self) -> dict[str, list[tuple[str, str, str]]]:
        """The source model's tensors that each value holds: their names, and their nodes' names and operators."""
        makers = {value: node for node in self.nodes for value in node.outputs if value}
        if not self._outline or self._artifact.manifest.level == 0:
            return {value: [(value, *self.source_of(node))] for value, node in makers.items()}
        sources = {value: node for node in self._outline.values() for value in node["outputs"]}

        def tensors(name: str, maker: Node) -> Iterator[tuple[str, str, str]]:
            """Where a copy was removed, the value before it took its name."""
            if source := sources.get(name):
                is_removed = source["op_type"] in _COPIES and source["name"] not in maker.sources
                if is_removed and source["inputs"][0] not in makers:
                    yield from tensors(source["inputs"][0], maker)
                yield name, source["name"], source["op_type"]

        # A float16 result that only arithmetic reads is never rounded back, and keeps the name of its wide form.
        names = {value: value if (own := value.removesuffix("/float")) in makers else own for value in makers}
        return {value: [*tensors(name, makers[value])] for value, name in names.items()}

    @cached_property
    def _outline(self) -> dict[str, dict[str, Any]]:
        """The source model's nodes by name."""
        nodes = json.loads(bytes(self._artifact.outline))["nodes"] if len(self._artifact.outline) else []
        return {node["name"]: node for node in nodes}
