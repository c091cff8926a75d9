"""Runs kernels while planning or compiling. They are those that a run would use, so folded equals unfolded."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.execution.thread_pool import run_tape, standard_float_mode
from atc_det.runtime.ir.graph import Node
from atc_det.runtime.operators.dispatch import plan_node
from atc_det.runtime.planning.evaluation import materialise
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.tensor import Array, Buffer, Tensor, constant


class EagerPlan(Plan):
    """Runs each call at once, for shape arithmetic and constant folding."""

    def __init__(self, largest_buffer: float = math.inf) -> None:
        super().__init__(threads=1)
        self._largest_buffer = largest_buffer

    def reserve(self, nbytes: int) -> None:
        require(nbytes <= self._largest_buffer, f"a result of {nbytes} bytes is too large to compute ahead")
        super().reserve(nbytes)

    def _allocate(self, nbytes: int) -> Buffer:
        self.reserve(nbytes)
        return Buffer(nbytes, np.empty(nbytes, np.uint8))

    def copy_lazily(self, buffer: Buffer, source: Tensor, fill: Callable[[], None]) -> None:
        fill()

    def call(self, kernel: Callable[..., int], tasks: int, *arguments: Any, problem: str | None = None) -> None:
        super().call(kernel, tasks, *arguments, problem=problem)
        tape = self.finish()
        self._clear()
        assert tape.arena_bytes == 0, "an eager call can only read tensors that are known"
        run_tape(tape, np.empty(0, np.uint8), ())


def fold(node: Node, inputs: Sequence[Array | None], largest_buffer: int) -> list[Array]:
    """Raises OperandError if the node cannot run, or needs a buffer of more than `largest_buffer` bytes."""
    plan = EagerPlan(largest_buffer)
    with standard_float_mode():
        results = plan_node(plan, node, [None if array is None else constant(array) for array in inputs])
        return [materialise(plan, result).value() for result in results]
