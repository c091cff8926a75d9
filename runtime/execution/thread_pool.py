"""The threads that run tapes. One pool serves the process; it sleeps when idle and is made anew after a fork.

Numba's own thread pools do not suit a library: one kills a forked child, the other aborts on concurrent calls.
"""

import ctypes
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue

import numpy as np

from atc_det.runtime.errors import OperandError
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface import cache as kernel_cache
from atc_det.runtime.kernels.interface.abi import SCRATCH_BYTES
from atc_det.runtime.kernels.interface.names import tape as interpreter
from atc_det.runtime.kernels.interface.target import STANDARD_FLOAT_MODE
from atc_det.runtime.planning.arena import aligned_bytes
from atc_det.runtime.planning.tape import Tape
from atc_det.runtime.planning.tensor import INT64, Array
from atc_det.runtime.system.forks import after_fork_in_child
from atc_det.runtime.system.threads import current_processor, leave_processor

# ctypes releases the GIL for the length of such a call.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
# A queued job keeps its run's memory alive, so cap the queue for when workers are starved.
SPARE_JOBS = 16
_ARRIVAL_SECONDS = 0.001


@cache
def _entry() -> Callable[..., int]:
    return _ENTRY(kernel_cache.address(interpreter.run, (INT64, int, INT64, INT64)))


@cache
def _set_float_mode() -> Callable[..., int]:
    return _ENTRY(kernel_cache.address(interpreter.set_float_mode, ()))


@contextmanager
def standard_float_mode() -> Iterator[None]:
    """Planning rounds constants too, so it must not see the caller's rounding mode or flush-to-zero either."""
    callers_mode = _set_float_mode()(None, STANDARD_FLOAT_MODE, None)
    try:
        yield
    finally:
        _set_float_mode()(None, callers_mode, None)


class StepError(OperandError):
    """A kernel refused its data."""

    def __init__(self, step: int, problem: str) -> None:
        super().__init__(problem)
        self.step = step


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.memory = aligned_bytes(SCRATCH_BYTES)
        self.address = self.memory.ctypes.data


class Job:
    """One run of a tape. It keeps `memory` alive for as long as any thread may still be on the tape."""

    def __init__(self, steps: Array, words: Array, memory: object) -> None:
        counters = np.zeros((len(steps) + 1) * abi.COUNTER_WORDS, np.int64)
        self._counters, self._made_at = counters, time.monotonic_ns()
        self._arrivals, self._callers_processor = 0, current_processor()
        self._memory = steps, words, counters, memory
        self._arguments = (ctypes.c_int64 * 4)(steps.ctypes.data, len(steps), words.ctypes.data, counters.ctypes.data)

    def join(self, role: int) -> int:
        return _entry()(self._arguments, role, _scratch.address)

    def assist(self, role: int) -> None:
        leave_processor(self._callers_processor)
        self._arrivals += 1
        self.join(role)

    def wait_for(self, workers: int) -> None:
        """Releases the GIL so that the workers can start, unless they are busy elsewhere."""
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        while self._arrivals < workers and time.monotonic() < deadline:
            time.sleep(0)

    def abandon(self) -> None:
        """Each thread leaves when its current task is done."""
        self._counters[abi.ABANDONED - abi.COUNTER_WORDS] = 1

    def step_seconds(self) -> list[float]:
        ends = np.maximum.accumulate([self._made_at, *self._counters[abi.ENDED_AT :: abi.COUNTER_WORDS][:-1]])
        return list(np.diff(ends) * 1e-9)


class _Pool:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._size = 0
        self._lock = threading.Lock()

    def submit(self, job: Job, workers: int) -> None:
        with self._lock, suppress(RuntimeError):  # If no more threads are allowed, fewer give the same bytes.
            while self._size < workers:
                threading.Thread(target=self._serve, args=[self._size + 1], name="atc-det", daemon=True).start()
                self._size += 1
        for _ in range(min(workers, self._size)):
            self._jobs.put(job)
        while self._jobs.qsize() > self._size + SPARE_JOBS:
            with suppress(Empty):
                self._jobs.get_nowait()

    def _serve(self, number: int) -> None:
        while True:
            with suppress(MemoryError):  # For its scratch memory, before it has taken any task.
                self._jobs.get().assist(number % 2)


def _forget_pool() -> None:
    global _pool
    _pool = _Pool()


_scratch, _pool = _Scratch(), _Pool()
after_fork_in_child(_forget_pool)


def run_tape(tape: Tape, arena: Array, externals: Sequence[Array], meanwhile: Callable[[], None] | None = None) -> Job:
    """The caller does `meanwhile`, then works too. It needs no worker to finish."""
    words = tape.words.copy()
    bases = np.array([memory.ctypes.data for memory in (words, arena, *externals)], np.int64)
    words[tape.relative_words] += bases[tape.their_bases]
    job, threads = Job(tape.steps, words, (tape, arena, externals)), tape.threads
    try:
        if threads > 1:
            _entry()  # Loaded here, where a failure reaches the caller.
            _pool.submit(job, threads - 1)
        if meanwhile:
            job.wait_for(threads - 1)
            meanwhile()
        while (done := job.join(abi.CALLER)) == abi.UNFINISHED:
            pass  # Signal handlers run here. The caller then catches up, as one who arrives late.
    except BaseException:
        job.abandon()
        raise
    if done < len(tape.steps):
        raise StepError(done, tape.problems[done])
    return job
