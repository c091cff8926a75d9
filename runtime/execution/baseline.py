"""Level 0: the whole model on ONNX Runtime, with its usual settings."""

from collections.abc import Mapping
from typing import Any

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.execution.delegation import DelegateRunner
from atc_det.runtime.ir.graph import Graph


def refuse_bfloat16(graph: Graph) -> None:
    values = *graph.inputs, *graph.outputs
    if name := next((value.name for value in values if value.value_type.element.name == "bfloat16"), None):
        raise AtcError(
            Code.BAD_ENVIRONMENT,
            f"{name!r} is bfloat16, which ONNX Runtime cannot pass to or from Python. Compile at level 1 or 2.",
        )


class Baseline:
    def __init__(self, graph: Graph, threads: int, seed: int | None) -> None:
        refuse_bfloat16(graph)
        (self._node,) = graph.nodes
        self._constants, self._threads = graph.constants, threads
        self._runner = self._open(seed)

    def _open(self, seed: int | None) -> DelegateRunner:
        return DelegateRunner(self._node, self._constants, self._threads, optimise=True, seed=seed)

    def run(self, feeds: Mapping[str, Any], seed: int | None) -> dict[str, Any]:
        # ONNX Runtime takes a seed only when a session opens.
        is_reseeded = seed is not None and self._node.delegate and self._node.delegate.is_random
        runner = self._open(seed) if is_reseeded else self._runner
        return dict(zip(self._node.outputs, runner([feeds[name] for name in self._node.inputs]), strict=True))
