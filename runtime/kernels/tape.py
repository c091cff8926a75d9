"""Walks a tape of kernel calls, with no Python between the steps.

Any number of threads may walk one tape. Whichever claims a task computes all of it, so the schedule cannot show
in the result, and a thread that arrives late finds the steps done and catches up.
"""

from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.primitives import Pointer
from atc_det.runtime.kernels.native.system import (
    STANDARD_FLOAT_MODE,
    call_kernel,
    exchange_float_mode,
    fetch_add,
    load_acquire,
    nanoseconds,
    pause,
    yield_processor,
)

# A step is (kernel address, index of its first word, task count). Its counters have a cache line to themselves.
STEP_WORDS, COUNTER_WORDS = 3, 8
_CLAIMED, _FINISHED, _FAILED, ENDED_AT, _FROM_FRONT, _FROM_BACK = range(6)
# One more line of counters follows the steps'. Its first word is set to make every thread leave.
ABANDONED = 0
_SPINS_BEFORE_YIELDING = 200

# Helpers are 0 and 1. The caller leaves after each slice of time, so that Python can run its signal handlers.
CALLER, UNFINISHED = 2, -1
_SLICE_NANOSECONDS, _NEVER = 100_000_000, 2**63 - 1
_TASKS_BETWEEN_CLOCK_READINGS = 8


@inlined
def _wait(counter: Pointer, target: int, abandoned: Pointer, deadline: int) -> bool:
    spins = 0
    while load_acquire(counter) < target:
        spins += 1
        if spins < _SPINS_BEFORE_YIELDING:
            pause()
        elif load_acquire(abandoned) != 0 or nanoseconds() > deadline:
            return False
        else:  # The thread that we wait for may need this core.
            yield_processor()
    return True


@inlined
def _take_steps(role: int, scratch: Pointer, steps: Pointer, count: int, words: Pointer, counters: Pointer) -> int:
    abandoned, taken = counters + COUNTER_WORDS * count + ABANDONED, 0
    deadline = nanoseconds() + _SLICE_NANOSECONDS if role == CALLER else _NEVER
    for done in range(count):
        step, counter = steps + STEP_WORDS * done, counters + COUNTER_WORDS * done
        while fetch_add(counter + _CLAIMED, 1) < step[2]:
            task = (
                step[2] - 1 - fetch_add(counter + _FROM_BACK, 1) if role == 1 else fetch_add(counter + _FROM_FRONT, 1)
            )
            if call_kernel(step[0], words + step[1], task, scratch) != 0:
                fetch_add(counter + _FAILED, 1)
            now, taken = 0, taken + 1
            if fetch_add(counter + _FINISHED, 1) == step[2] - 1:
                counter[ENDED_AT] = now = nanoseconds()
            elif role == CALLER and taken % _TASKS_BETWEEN_CLOCK_READINGS == 0:
                now = nanoseconds()
            if now > deadline or load_acquire(abandoned) != 0:
                return UNFINISHED
        if not _wait(counter + _FINISHED, step[2], abandoned, deadline):
            return UNFINISHED
        if load_acquire(counter + _FAILED) != 0:
            return done
    return count


@compiled
def walk(role: int, scratch: Pointer, steps: Pointer, count: int, words: Pointer, counters: Pointer) -> int:
    """Returns the number of steps that succeeded, or UNFINISHED. A step fails when one of its tasks returns non-zero.

    Threads take tasks from both ends, so that each tends to read the rows that it wrote in the step before.
    """
    callers_mode = exchange_float_mode(STANDARD_FLOAT_MODE)
    done = _take_steps(role, scratch, steps, count, words, counters)
    exchange_float_mode(callers_mode)
    return done


@compiled
def set_float_mode(mode: int, scratch: Pointer) -> int:
    """Takes the mode in place of a task number, and returns the mode before."""
    return int(exchange_float_mode(mode))
