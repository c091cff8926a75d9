"""Repeats the body of a Loop or Scan: on a tape where one serves, and otherwise an iteration at a time from Python."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from atc_det.runtime.errors import AtcError, require
from atc_det.runtime.execution.segment_runner import Arenas, as_dense, sized
from atc_det.runtime.execution.thread_pool import run_tape
from atc_det.runtime.ir.element_types import ELEMENT_TYPES
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.operators.control_flow import scalar
from atc_det.runtime.planning.tensor import Array
from atc_det.runtime.segments.loop_tracing import LoopState, LoopTracer
from atc_det.runtime.segments.tracing import SegmentPlan, split_forms
from atc_det.runtime.system.memory_limit import check_memory

# Runs one iteration from Python. It takes the body's inputs, the index, and a dict in which to note every value.
Step: TypeAlias = Callable[[Sequence[Any], int, dict[str, Any]], list[Any]]

# A body that needs more plans than this has a guard on its index or its data, and is left to Python.
MOST_PLANS = 16
# The room that a Loop first gets for what it stacks. It doubles when it is full.
_FIRST_BYTES = 1 << 18
# Python's own objects for a sequence's new item.
_ITEM_BYTES = 256


class LoopRunner:
    """With no `tracer`, the body has something that only Python can run."""

    def __init__(self, names: Sequence[str], tracer: LoopTracer | None, arenas: Arenas) -> None:
        self._names, self._tracer, self._arenas = names, tracer, arenas
        self.plans: tuple[SegmentPlan, ...] = ()

    def repeat(
        self, step: Step, scope: Mapping[str, Any], carried: list[Any], series: Sequence[Array], count: int | None
    ) -> tuple[list[Any], list[Array]]:
        """`Host.repeat` says what it does."""
        captured = [scope[name] for name in self._tracer.captures] if self._tracer else []
        is_native = self._tracer is not None and all(map(_is_tensor, (*captured, *carried, *series)))
        if is_native:
            captured, series = [*map(as_dense, captured)], [*map(as_dense, series)]
        index, stacks, is_steady, last, rows = 0, list[Array](), False, None, 0
        while (count is None or index < count) and (series or scalar(carried[0], "the condition")):
            if stacks and index == rows:
                stacks = [_with_rows(stack, rows := _capped(2 * index, count)) for stack in stacks]
            if is_steady:
                # Copies, since the tape updates them in place.
                state = LoopState(captured, carried := [np.array(x, order="C") for x in carried], series, stacks)
                reached, last = self._run_plans(state, index, rows if stacks else _capped(2**62, count), last)
                if reached > index:
                    index = reached
                    continue
            slices = [steps[index, ...] for steps in series]
            inputs = [*carried, *slices] if series else [np.array(index, np.int64), *carried]
            results = step(inputs, index, values := dict[str, Any]())
            new, kept = results[: len(carried)], results[len(carried) :]
            if index == 0:
                rows = count if series and count else _capped(_FIRST_BYTES // _bytes_of(kept) or 1, count)
                stacks = [_with_rows(np.asarray(x)[None], rows) for x in kept]
            self._stack(stacks, kept, index)
            was_steady, is_steady = (
                is_steady,
                is_native and all(map(_is_alike, carried, new)) and all(map(_is_tensor, kept)),
            )
            if was_steady and is_steady:
                self._trace(LoopState(captured, carried, series, stacks), index, values)
            carried, index, last = new, index + 1, None
            check_memory(_ITEM_BYTES)
        return carried, [stack[:index] for stack in stacks]

    def _stack(self, stacks: Sequence[Array], kept: Sequence[Any], index: int) -> None:
        for name, stack, x in zip(self._names[len(self._names) - len(kept) :], stacks, kept, strict=True):
            require(x.shape == stack.shape[1:], f"the shape of {name!r} changes between iterations")
            require(x.dtype == stack.dtype, f"the type of {name!r} changes between iterations")
            stack[index, ...] = x

    def _trace(self, state: LoopState, index: int, values: Mapping[str, Any]) -> None:
        if self._tracer and len(self.plans) < MOST_PLANS:
            try:
                self.plans = self._tracer.trace(state, index, values), *self.plans
            except AtcError:  # Python has just run it.
                self._tracer = None

    def _run_plans(
        self, state: LoopState, index: int, stop: int, failed: SegmentPlan | None
    ) -> tuple[int, SegmentPlan | None]:
        """The index that a plan reached, and that plan if it gave up there. An iteration that fails changes nothing."""
        arrays = state.arrays()
        signature, words = split_forms([(x.dtype, x.shape, None) for x in arrays])
        words += index, stop
        for plan in self.plans:
            call = plan is not failed and plan.signature == (signature, len(state.series)) and sized(plan, words)
            needed = call.arena_bytes if call else None
            while call and needed is not None:
                arena = self._arenas.take(needed)
                frame = call.frame(arena, arrays)
                frame[abi.ITERATION], frame[abi.ARENA_CAPACITY] = index, len(arena)
                status = run_tape(plan.tape, frame, call.threads, (arena, arrays))
                self._arenas.give_back(arena)
                # Sizes that depend on data can outgrow the arena.
                needed = int(frame[abi.ARENA_BYTES]) if frame[abi.ARENA_BYTES] > len(arena) else None
                if (reached := int(frame[abi.ITERATION])) > index:
                    return reached, None if status == abi.STOPPED or needed else plan
        return index, None


def _is_tensor(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in ELEMENT_TYPES


def _is_alike(old: Any, new: Any) -> bool:
    return _is_tensor(new) and _is_tensor(old) and (old.dtype, old.shape) == (new.dtype, new.shape)


def _capped(rows: int, count: int | None) -> int:
    return rows if count is None else min(rows, count)


def _bytes_of(arrays: Sequence[Array]) -> int:
    return max(sum(x.nbytes for x in arrays), 1)


def _with_rows(stack: Array, rows: int) -> Array:
    check_memory(rows * stack[:1].nbytes)
    larger = np.empty((rows, *stack.shape[1:]), stack.dtype)
    larger[: len(stack)] = stack
    return larger
