"""Repeats the body of a Loop or Scan: on a tape where one serves, and otherwise an iteration at a time from Python."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from atc_det.runtime.errors import AtcError, require
from atc_det.runtime.execution.segment_runner import Arenas, as_dense, new_frame, sized
from atc_det.runtime.execution.thread_pool import run_tape
from atc_det.runtime.ir.element_types import ELEMENT_TYPES
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.operators.control_flow import scalar
from atc_det.runtime.planning.tensor import Array, address_of
from atc_det.runtime.segments.loop_tracing import LoopState, LoopTracer
from atc_det.runtime.segments.tracing import SegmentPlan
from atc_det.runtime.system.memory_limit import check_memory

# Runs one iteration from Python. It takes the body's inputs, the index, and a dict in which to note every value.
Step: TypeAlias = Callable[[Sequence[Any], int, dict[str, Any]], list[Any]]

# A body that needs more plans than this has a guard on its index or its data, and is left to Python.
MOST_PLANS = 16
# The room that a Loop first gets for what it stacks. It doubles when it is full.
_FIRST_BYTES = 1 << 18
# A carried value may grow to twice its size and this much before the tape hands back to Python.
_SPARE_BYTES = 1 << 14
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
        tracer = self._tracer  # Read once, like `plans`, since another thread's run may change it.
        captured = [scope[name] for name in tracer.captures] if tracer else []
        if is_native := tracer is not None and all(map(_is_tensor, (*captured, *series))):
            captured, series = [*map(as_dense, captured)], [*map(as_dense, series)]
        index, rows, stacks, is_stuck = 0, 0, list[Array](), True
        while (count is None or index < count) and (series or scalar(carried[0], "the condition")):
            if stacks and index == rows:
                stacks = [_with_rows(stack, rows := _capped(2 * index, count)) for stack in stacks]
            state = LoopState(captured, carried, series, stacks)
            may_trace = is_native and index > 0 and all(map(_is_tensor, (*carried, *stacks)))
            if may_trace and not is_stuck:
                stop = rows if stacks else _capped(2**62, count)
                reached, carried = self._run_plans(state, index, stop)
                index, is_stuck = reached, reached == index
                continue
            slices = [steps[index, ...] for steps in series]
            inputs = [*carried, *slices] if series else [np.array(index, np.int64), *carried]
            results = step(inputs, index, values := dict[str, Any]())
            new, kept = results[: len(carried)], results[len(carried) :]
            if index == 0:
                rows = count if series and count else _capped(_FIRST_BYTES // _bytes_of(kept) or 1, count)
                stacks = [_with_rows(np.asarray(x)[None], rows) for x in kept]
            self._stack(stacks, kept, index)
            if may_trace and all(map(_fits_in_place, carried, new)):
                self._trace(state, index, values)
            carried, index, is_stuck = new, index + 1, False
            check_memory(_ITEM_BYTES)
        return carried, [stack[:index] for stack in stacks]

    def _stack(self, stacks: Sequence[Array], kept: Sequence[Any], index: int) -> None:
        for name, stack, x in zip(self._names[len(self._names) - len(kept) :], stacks, kept, strict=True):
            require(x.shape == stack.shape[1:], f"the shape of {name!r} changes between iterations")
            require(x.dtype == stack.dtype, f"the type of {name!r} changes between iterations")
            stack[index, ...] = x

    def _trace(self, state: LoopState, index: int, values: Mapping[str, Any]) -> None:
        if (tracer := self._tracer) and len(self.plans) < MOST_PLANS:
            try:
                self.plans = tracer.trace(state, index, values), *self.plans
            except AtcError:  # Python has just run it.
                self._tracer = None

    def _run_plans(self, state: LoopState, index: int, stop: int) -> tuple[int, list[Array]]:
        """The index that they reach, and what is then carried. An iteration that fails changes nothing."""
        signature, words = state.inputs(index, stop, capacities := [*map(_capacity, state.carried)])
        plans = [plan for plan in self.plans if plan.signature == signature]
        call = next(filter(None, (sized(plan, words) for plan in plans)), None)
        if call is None:
            return index, [*state.carried]
        check_memory(sum(capacities))
        rooms = [np.empty(size // x.itemsize, x.dtype) for x, size in zip(state.carried, capacities, strict=True)]
        for room, x in zip(rooms, state.carried, strict=True):
            room[: x.size] = x.ravel()
        arrays, inputs, needed = state._replace(carried=rooms).arrays(), call.words, call.arena_bytes
        tapes = [plan.tape for plan in plans]
        while True:
            arena = self._arenas.take(needed)
            frames = [new_frame(tape, inputs, arena, arrays) for tape in tapes]
            for frame, successor in zip(frames, frames[1:] + frames[:1], strict=True):
                frame[[abi.NEXT, abi.INPUT_COUNT, abi.ARENA_CAPACITY]] = address_of(successor), len(inputs), len(arena)
            first, *others = zip(tapes, frames, strict=True)
            run_tape(*first, call.threads, (arena, arrays), others)
            self._arenas.give_back(arena)
            last = next((frame for frame in frames if address_of(frame) == frames[0][abi.CURRENT]), frames[0])
            inputs = last[abi.HEADER_WORDS :][: len(inputs)]
            if (needed := max(int(frame[abi.ARENA_BYTES]) for frame in frames)) <= len(arena):
                break
            needed += needed // 2  # What grew will grow on.
        shapes = [last[places.start : places.stop].tolist() for places in state.carried_words()]
        return int(last[abi.ITERATION]), [x[: math.prod(s)].reshape(s) for x, s in zip(rooms, shapes, strict=True)]


def _is_tensor(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in ELEMENT_TYPES


def _capacity(carried: Array) -> int:
    return 2 * carried.nbytes + _SPARE_BYTES


def _fits_in_place(old: Array, new: Any) -> bool:
    return _is_tensor(new) and (old.dtype, old.ndim) == (new.dtype, new.ndim) and new.nbytes <= _capacity(old)


def _capped(rows: int, count: int | None) -> int:
    return rows if count is None else min(rows, count)


def _bytes_of(arrays: Sequence[Array]) -> int:
    return max(sum(x.nbytes for x in arrays), 1)


def _with_rows(stack: Array, rows: int) -> Array:
    check_memory(rows * stack[:1].nbytes)
    larger = np.empty((rows, *stack.shape[1:]), stack.dtype)
    larger[: len(stack)] = stack
    return larger
