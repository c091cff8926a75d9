"""Runs a tape of kernel calls, with no Python between the steps.

Any number of threads may run one tape. Whichever claims a task computes all of it, so the schedule cannot show
in the result, and a thread that arrives late finds the steps done and catches up.
"""

from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.interface.target import STANDARD_FLOAT_MODE
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.system import (
    call_kernel,
    exchange_float_mode,
    fetch_add,
    load_acquire,
    nanoseconds,
    pause,
    yield_processor,
)

_SPINS_BEFORE_YIELDING = 200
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
    abandoned, taken = counters + abi.COUNTER_WORDS * count + abi.ABANDONED, 0
    deadline = nanoseconds() + _SLICE_NANOSECONDS if role == abi.CALLER else _NEVER
    for done in range(count):
        step, counter = steps + abi.STEP_WORDS * done, counters + abi.COUNTER_WORDS * done
        while fetch_add(counter + abi.CLAIMED, 1) < step[2]:
            task = (
                step[2] - 1 - fetch_add(counter + abi.FROM_BACK, 1)
                if role == 1
                else fetch_add(counter + abi.FROM_FRONT, 1)
            )
            if call_kernel(step[0], words + step[1], task, scratch) != 0:
                fetch_add(counter + abi.FAILED, 1)
            now, taken = 0, taken + 1
            if fetch_add(counter + abi.FINISHED, 1) == step[2] - 1:
                counter[abi.ENDED_AT] = now = nanoseconds()
            elif role == abi.CALLER and taken % _TASKS_BETWEEN_CLOCK_READINGS == 0:
                now = nanoseconds()
            if now > deadline or load_acquire(abandoned) != 0:
                return abi.UNFINISHED
        if not _wait(counter + abi.FINISHED, step[2], abandoned, deadline):
            return abi.UNFINISHED
        if load_acquire(counter + abi.FAILED) != 0:
            return done
    return count


@compiled
def run(role: int, scratch: Pointer, steps: Pointer, count: int, words: Pointer, counters: Pointer) -> int:
    """Returns the number of steps that succeeded, or UNFINISHED. A step fails when a task returns non-zero.

    Threads take tasks from both ends, so each tends to read the rows that it wrote in the step before.
    """
    callers_mode = exchange_float_mode(STANDARD_FLOAT_MODE)
    done = _take_steps(role, scratch, steps, count, words, counters)
    exchange_float_mode(callers_mode)
    return done


@compiled
def set_float_mode(mode: int, scratch: Pointer) -> int:
    """Takes the mode in place of a task number, and returns the mode before."""
    return int(exchange_float_mode(mode))
