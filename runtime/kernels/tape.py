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
_SPINS_BEFORE_YIELDING = 200


@inlined
def _wait(counter: Pointer, target: int) -> None:
    spins = 0
    while load_acquire(counter) < target:
        spins += 1
        if spins < _SPINS_BEFORE_YIELDING:
            pause()
        else:  # The thread that we wait for may need this core.
            yield_processor()


@compiled
def walk(from_back: int, scratch: Pointer, steps: Pointer, count: int, words: Pointer, counters: Pointer) -> int:
    """Returns the number of steps that succeeded. A step fails when one of its tasks returns non-zero.

    Threads take tasks from both ends, so that each tends to read the rows that it wrote in the step before.
    """
    callers_mode = exchange_float_mode(STANDARD_FLOAT_MODE)
    done = 0
    while done < count:
        step, counter = steps + STEP_WORDS * done, counters + COUNTER_WORDS * done
        while fetch_add(counter + _CLAIMED, 1) < step[2]:
            task = (
                step[2] - 1 - fetch_add(counter + _FROM_BACK, 1) if from_back else fetch_add(counter + _FROM_FRONT, 1)
            )
            if call_kernel(step[0], words + step[1], task, scratch) != 0:
                fetch_add(counter + _FAILED, 1)
            if fetch_add(counter + _FINISHED, 1) == step[2] - 1:
                counter[ENDED_AT] = nanoseconds()
        _wait(counter + _FINISHED, step[2])
        if load_acquire(counter + _FAILED) != 0:
            break
        done += 1
    exchange_float_mode(callers_mode)
    return done


@compiled
def set_float_mode(mode: int, scratch: Pointer) -> int:
    """Takes the mode in place of a task number, and returns the mode before."""
    return int(exchange_float_mode(mode))
