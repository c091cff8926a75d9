"""The threads that walk tapes. One team serves the process; it sleeps when idle and is made anew after a fork.

Numba's own thread pools do not suit a library: one kills a forked child, the other aborts on concurrent calls.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue

import numpy as np

from atc_det.runtime.kernels import tape
from atc_det.runtime.kernels.native import cache as kernel_cache
from atc_det.runtime.kernels.native.jit import SCRATCH_BYTES
from atc_det.runtime.kernels.native.system import STANDARD_FLOAT_MODE
from atc_det.runtime.planning.arena import aligned_bytes
from atc_det.runtime.planning.tensor import INT64, Array

# ctypes releases the interpreter lock for the length of such a call.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
# Each holds a run's memory. So many go unanswered only when the helpers get no processor.
SPARE_INVITATIONS = 16
_ARRIVAL_SECONDS = 0.001
_processor: Callable[[], int] = getattr(ctypes.PyDLL(None), "sched_getcpu", lambda: -1)


@cache
def _walk() -> Callable[..., int]:
    return _ENTRY(kernel_cache.address(tape.walk, (INT64, int, INT64, INT64)))


@cache
def _set_float_mode() -> Callable[..., int]:
    return _ENTRY(kernel_cache.address(tape.set_float_mode, ()))


@contextmanager
def standard_float_mode() -> Iterator[None]:
    """Planning rounds constants too, so it must not see the caller's rounding mode or flush-to-zero either."""
    callers_mode = _set_float_mode()(None, STANDARD_FLOAT_MODE, None)
    try:
        yield
    finally:
        _set_float_mode()(None, callers_mode, None)


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.memory = aligned_bytes(SCRATCH_BYTES)
        self.address = self.memory.ctypes.data


class Job:
    """One walk of a tape. It keeps `memory` alive for as long as any thread may still be on the tape."""

    def __init__(self, steps: Array, words: Array, memory: object) -> None:
        counters = np.zeros((len(steps) + 1) * tape.COUNTER_WORDS, np.int64)
        self._counters, self._made_at = counters, time.monotonic_ns()
        self._arrivals, self._callers_processor = 0, _processor()
        self._memory = steps, words, counters, memory
        self._arguments = (ctypes.c_int64 * 4)(steps.ctypes.data, len(steps), words.ctypes.data, counters.ctypes.data)

    def join(self, role: int) -> int:
        return _walk()(self._arguments, role, _scratch.address)

    def assist(self, role: int) -> None:
        # In a virtual machine an idle processor can look busy, and Linux then wakes a helper on its caller's.
        if _processor() == self._callers_processor >= 0:
            with suppress(OSError):  # There may be no other.
                allowed = os.sched_getaffinity(0)
                os.sched_setaffinity(0, allowed - {self._callers_processor})
                os.sched_setaffinity(0, allowed)
        self._arrivals += 1
        self.join(role)

    def wait_for(self, helpers: int) -> None:
        """Lends them the interpreter lock, which they need to set out, unless they are busy elsewhere."""
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        while self._arrivals < helpers and time.monotonic() < deadline:
            time.sleep(0)

    def abandon(self) -> None:
        """Each thread leaves when its current task is done."""
        self._counters[tape.ABANDONED - tape.COUNTER_WORDS] = 1

    def step_seconds(self) -> list[float]:
        ends = np.maximum.accumulate([self._made_at, *self._counters[tape.ENDED_AT :: tape.COUNTER_WORDS][:-1]])
        return list(np.diff(ends) * 1e-9)


class _Team:
    def __init__(self) -> None:
        self._invitations: SimpleQueue[Job] = SimpleQueue()
        self._size = 0
        self._lock = threading.Lock()

    def invite(self, job: Job, helpers: int) -> None:
        with self._lock, suppress(RuntimeError):  # If no more threads are allowed, fewer give the same bytes.
            while self._size < helpers:
                threading.Thread(target=self._serve, args=[self._size + 1], name="atc-det", daemon=True).start()
                self._size += 1
        for _ in range(min(helpers, self._size)):
            self._invitations.put(job)
        while self._invitations.qsize() > self._size + SPARE_INVITATIONS:
            with suppress(Empty):
                self._invitations.get_nowait()

    def _serve(self, number: int) -> None:
        while True:
            with suppress(MemoryError):  # For its scratch memory, before it has taken any task.
                self._invitations.get().assist(number % 2)


def _forget_team() -> None:
    global _team
    _team = _Team()


_scratch, _team = _Scratch(), _Team()
os.register_at_fork(after_in_child=_forget_team)


def run(job: Job, threads: int, meanwhile: Callable[[], None] | None = None) -> int:
    """Returns the number of steps that succeeded. The caller works too, and needs no helper to finish."""
    try:
        if threads > 1:
            _walk()  # Loaded here, where a failure reaches the caller.
            _team.invite(job, threads - 1)
        if meanwhile:
            job.wait_for(threads - 1)
            meanwhile()
        while (done := job.join(tape.CALLER)) == tape.UNFINISHED:
            pass  # Signal handlers run here. The caller then catches up, as one who arrives late.
    except BaseException:
        job.abandon()
        raise
    return done
