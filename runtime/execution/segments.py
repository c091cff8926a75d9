"""Plans a segment for the shapes at hand, keeps the plans, and runs them."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.execution.stages import Segment
from atc_det.runtime.graph import Constant, Node
from atc_det.runtime.operators.dispatch import Value, plan_node
from atc_det.runtime.packing import PackedWeight
from atc_det.runtime.planning.arena import aligned_bytes
from atc_det.runtime.planning.evaluation import publish
from atc_det.runtime.planning.plan import EagerPlan, Plan
from atc_det.runtime.planning.tape import StepError, Tape
from atc_det.runtime.planning.tensor import Array, DType, Shape, Tensor, constant

PLANS_KEPT = 128


class _Input(NamedTuple):
    """All that planning may read of an input."""

    shape: Shape
    dtype: DType
    contents: bytes | None


@dataclass(frozen=True)
class _Planned:
    tape: Tape
    outputs: list[Tensor]
    first_steps: list[int]


class Arenas:
    """Working memory, kept between runs. Each concurrent run borrows a block of its own."""

    def __init__(self) -> None:
        self._idle: list[Array] = []

    @contextmanager
    def borrow(self, size: int) -> Iterator[Array]:
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = aligned_bytes(size)
        if len(arena) < size:
            del arena  # Before its successor is allocated.
            arena = aligned_bytes(size)
        yield arena
        # Not after an exception: an interrupted run's helpers may still be writing to it.
        self._idle.append(arena)


class SegmentRunner:
    def __init__(self, segment: Segment, stored: Mapping[str, Constant], threads: int, arenas: Arenas) -> None:
        self._segment, self._arenas = segment, arenas
        constants = {name: _as_value(stored[name]) for node in segment.nodes for name in node.inputs if name in stored}
        self._planned = lru_cache(PLANS_KEPT)(lambda inputs: _plan(segment, constants, inputs, threads))

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        arrays = [np.require(array, requirements=("C", "A")) for array in inputs]
        known = (name in self._segment.known for name in self._segment.reads)
        planned = self._planned(tuple(map(_describe, arrays, known)))
        outputs = [np.empty(tensor.shape, tensor.dtype) for tensor in planned.outputs]
        with self._arenas.borrow(planned.tape.arena_bytes) as arena:
            try:
                planned.tape.run(arena, [*arrays, *outputs])
            except StepError as error:
                node = self._segment.nodes[bisect.bisect(planned.first_steps, error.step) - 1]
                raise failure(node, error) from None
        return outputs


def _as_value(stored: Constant) -> Value:
    return stored if isinstance(stored, PackedWeight) else constant(stored)


def _describe(array: Array, is_known: bool) -> _Input:
    return _Input(array.shape, array.dtype, array.tobytes() if is_known else None)


def _plan(segment: Segment, constants: Mapping[str, Value], inputs: Sequence[_Input], threads: int) -> _Planned:
    plan, eager = Plan(threads), EagerPlan()
    tensors = [
        plan.empty(shape, dtype) if contents is None else constant(np.frombuffer(contents, dtype).reshape(shape))
        for shape, dtype, contents in inputs
    ]
    values = {"": None, **constants, **dict(zip(segment.reads, tensors, strict=True))}
    first_steps = []
    for node in segment.nodes:
        first_steps.append(plan.step_count)
        try:
            chosen = plan if segment.known.isdisjoint(node.outputs) else eager
            results = plan_node(chosen, node, [values[name] for name in node.inputs])
        except OperandError as error:
            raise failure(node, error) from None
        values.update((name, result) for name, result in zip(node.outputs, results, strict=True) if name)
    outputs = [publish(plan, result) for name in segment.outputs if isinstance(result := values[name], Tensor)]
    return _Planned(plan.finish([tensor.buffer for tensor in (*tensors, *outputs)]), outputs, first_steps)


def failure(node: Node, error: OperandError) -> AtcError:
    return AtcError(Code.NODE_FAILED, f"The {node} cannot run: {error}. Check the shapes and values of the feeds.")
