"""Runs a segment, and keeps its plans and working memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

import numpy as np

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.execution import profile
from atc_det.runtime.execution.eager import EagerPlan
from atc_det.runtime.execution.forecast import Forecast
from atc_det.runtime.execution.thread_pool import StepError, run_tape
from atc_det.runtime.ir.graph import Constant
from atc_det.runtime.planning.arena import aligned_bytes
from atc_det.runtime.planning.tensor import Array
from atc_det.runtime.segments.partition import Segment
from atc_det.runtime.segments.planner import Key, SegmentPlanner, failure
from atc_det.runtime.system.memory_limit import check_memory

PLANS_KEPT = 64


class Arenas:
    """Working memory, kept between runs. Each concurrent run borrows a block of its own."""

    def __init__(self) -> None:
        self._idle: list[Array] = []

    def shortfall(self, size: int) -> int:
        """The bytes that borrowing `size` would add to the process."""
        return max(size - sum(map(len, self._idle[-1:])), 0)

    @contextmanager
    def borrow(self, size: int) -> Iterator[Array]:
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = aligned_bytes(size)
        if len(arena) < size:
            del arena  # Before its successor is allocated.
            arena = aligned_bytes(size + size // 8)  # A growing cache asks for a little more at every token.
        yield arena
        # Not after an exception: an interrupted run's workers may still be writing to it.
        self._idle.append(arena)


class SegmentRunner:
    def __init__(self, segment: Segment, stored: Mapping[str, Constant], threads: int, arenas: Arenas) -> None:
        self._segment, self._arenas = segment, arenas
        self._are_known = [name in segment.known for name in segment.reads]
        self._planned = lru_cache(PLANS_KEPT)(SegmentPlanner(segment, stored, threads, EagerPlan).plan)
        self._forecast = Forecast()

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        arrays = [x if _is_plain(x) else _made_plain(x) for x in inputs]
        pairs = zip(arrays, self._are_known, strict=True)
        key = tuple([(x.shape, x.dtype, x.tobytes() if is_known else None) for x, is_known in pairs])
        planned = self._planned(key)
        upcoming = self._forecast.after(key) if planned.tape.threads > 1 else None
        check_memory(planned.output_bytes + self._arenas.shortfall(planned.tape.arena_bytes))
        outputs = [np.empty(shape, dtype) for shape, dtype in planned.outputs]
        with self._arenas.borrow(planned.tape.arena_bytes) as arena:
            try:
                job = run_tape(
                    planned.tape, arena, [*arrays, *outputs], partial(self._plan_ahead, upcoming) if upcoming else None
                )
            except StepError as error:
                raise failure(planned.node_of(error.step), error) from None
        if self._segment.nodes and profile.is_recording():
            for step, seconds in enumerate(job.step_seconds()):
                profile.record(planned.node_of(step), seconds)
        return outputs

    def _plan_ahead(self, inputs: Key) -> None:
        """Runs while the workers begin on the tape, so that they do not stand idle through the next run's planning."""
        with suppress(AtcError, MemoryError):  # Shapes that the model cannot take may never come.
            self._planned(inputs)


def _is_plain(x: Array) -> bool:
    return type(x) is np.ndarray and x.flags.c_contiguous and x.flags.aligned


def _made_plain(x: object) -> Array:
    """Only a forged artifact gets something else past the compiler's types, through a subgraph."""
    if not isinstance(x, np.ndarray | np.generic):
        raise AtcError(Code.BAD_ARTIFACT, "The artifact takes a sequence or nothing for a tensor. Compile it again.")
    return np.array(x, order="C")
