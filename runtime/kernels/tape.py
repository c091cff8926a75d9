"""Interprets a tape: a plan's size program and its kernel calls, with no Python between them.

The calling thread runs the code, and offers the tasks of each call to any workers that have arrived. Whichever thread
claims a task computes all of it, so the schedule cannot show in the result. `interface/abi.py` lists the instructions.
"""

import numpy as np

from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.interface.target import STANDARD_FLOAT_MODE
from atc_det.runtime.kernels.native.counting import checked_product, checked_sum
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import address_of, pointer_to
from atc_det.runtime.kernels.native.system import (
    call_kernel,
    exchange_float_mode,
    fetch_add,
    load_acquire,
    nanoseconds,
    pause,
    store_release,
    yield_processor,
)

_SPINS_BEFORE_YIELDING = 200
# The caller leaves after each slice of time, so that Python can run its signal handlers.
_SLICE_NANOSECONDS = 100_000_000
_TASKS_BETWEEN_CLOCK_READINGS = 8


@inlined
def _do_task(frame: Pointer, scratch: Pointer, from_back: int) -> bool:
    """Threads take tasks from both ends, so that each tends to read the rows that it wrote in the step before."""
    if load_acquire(frame + abi.UNCLAIMED) <= 0 or fetch_add(frame + abi.UNCLAIMED, -1) <= 0:
        return False
    # The step cannot end, and so these words cannot change, until this task is finished.
    taken = fetch_add(frame + (abi.FROM_FRONT + from_back), 1)
    task = frame[abi.TASKS] - 1 - taken if from_back else taken
    if call_kernel(frame[abi.KERNEL], pointer_to(frame[abi.WORDS], frame), task, scratch) != 0:
        fetch_add(frame + abi.FAILED, 1)
    fetch_add(frame + abi.UNFINISHED, -1)
    return True


@inlined
def _idle(spins: int) -> None:
    if spins < _SPINS_BEFORE_YIELDING:
        pause()
    else:  # The thread that we wait for may need this core.
        yield_processor()


@compiled
def assist(address: int, scratch: Pointer, from_back: int) -> int:
    """A worker's part in the run whose frame is at `address`."""
    frame, spins = pointer_to(address, np.int64), 0
    own_mode = exchange_float_mode(STANDARD_FLOAT_MODE)
    while load_acquire(frame + abi.CLOSED) == 0:
        spins = 0 if _do_task(frame, scratch, from_back) else spins + 1
        if spins:
            _idle(spins)
    exchange_float_mode(own_mode)
    return 0


@inlined
def _share_out(frame: Pointer, scratch: Pointer, kernel: int, words: Pointer, tasks: int, deadline: int) -> int:
    if frame[abi.TASKS] == 0:  # Or else the caller is back from Python.
        frame[abi.KERNEL], frame[abi.WORDS], frame[abi.TASKS] = kernel, address_of(words), tasks
        frame[abi.FROM_FRONT], frame[abi.FROM_BACK], frame[abi.UNFINISHED] = 0, 0, tasks
        store_release(frame + abi.UNCLAIMED, tasks)
    done = spins = 0
    while _do_task(frame, scratch, 0):
        done += 1
        if done % _TASKS_BETWEEN_CLOCK_READINGS == 0 and nanoseconds() > deadline:
            return abi.PAUSED
    while load_acquire(frame + abi.UNFINISHED) > 0:
        spins += 1
        _idle(spins)
        if spins > _SPINS_BEFORE_YIELDING and nanoseconds() > deadline:
            return abi.PAUSED
    frame[abi.TASKS] = 0
    return abi.KERNEL_FAILED if frame[abi.FAILED] else abi.STOPPED


@inlined
def _load(source: Pointer, width: int) -> int:
    word, spare = 0, 64 - 8 * abs(width)
    for index in range(abs(width)):
        word |= int(source[index]) << 8 * index
    return word << spare >> spare if width < 0 else word


@inlined
def _interpret(frame: Pointer, scratch: Pointer, shared: Pointer, deadline: int) -> int:
    """`shared` is the frame that the workers watch."""
    code, at, ticks = pointer_to(frame[abi.CODE], frame), frame[abi.POSITION], 0
    while True:
        instruction, status = code + 4 * at, abi.STOPPED
        opcode, target, a, b = instruction[0], instruction[1], frame[instruction[2]], frame[instruction[3]]
        if opcode == abi.ADD or opcode == abi.MULTIPLY:
            frame[target], overflows = checked_sum(a, b) if opcode == abi.ADD else checked_product(a, b)
            status = abi.GUARD_FAILED if overflows else status
        elif opcode == abi.DIVIDE:
            frame[target], status = a // max(b, 1), status if b > 0 else abi.GUARD_FAILED
        elif opcode == abi.MIN or opcode == abi.MAX:
            frame[target] = min(a, b) if opcode == abi.MIN else max(a, b)
        elif opcode == abi.GUARD_LESS or opcode == abi.GUARD_EQUAL:
            status = status if (a < b if opcode == abi.GUARD_LESS else a == b) == target else abi.GUARD_FAILED
        elif opcode == abi.CALL:
            frame[target] = call_kernel(a, frame + b, 0, scratch)
        elif opcode == abi.LOAD:
            frame[target] = _load(pointer_to(a, np.uint8), b)
        elif opcode == abi.STORE:
            for index in range(b):
                pointer_to(frame, np.uint8)[target + index] = a >> 8 * index
        elif opcode == abi.STOP_IF_ZERO:
            if a == 0:
                return abi.STOPPED
        elif ticks >= _TASKS_BETWEEN_CLOCK_READINGS:  # Only launches and loops take time.
            ticks = 0
            if nanoseconds() <= deadline:
                continue
            status = abi.PAUSED
        elif opcode == abi.LOOP:
            frame[instruction[2]], ticks = a + 1, ticks + 1
            at = target - 1 if a + 1 < b else at
        else:
            start, ticks = nanoseconds() if frame[abi.PROFILE] else 0, ticks + b
            if b > 1:
                status = _share_out(shared, scratch, a, frame + target, b, deadline)
            elif b == 1 and call_kernel(a, frame + target, 0, scratch) != 0:
                status = abi.KERNEL_FAILED
            if frame[abi.PROFILE]:
                pointer_to(frame[abi.PROFILE], frame)[at] += nanoseconds() - start
        if status != abi.STOPPED:
            frame[abi.POSITION] = at
            return status
        at += 1


@inlined
def _hand_on(frame: Pointer, first: Pointer) -> bool:
    """After a guard failed. False if every frame of the ring has tried this iteration."""
    if first[abi.FIRST_TO_FAIL] == 0 or first[abi.FAILED_AT] != frame[abi.ITERATION]:
        first[abi.FAILED_AT], first[abi.FIRST_TO_FAIL] = frame[abi.ITERATION], address_of(frame)
    if frame[abi.NEXT] == first[abi.FIRST_TO_FAIL]:
        return False
    successor = pointer_to(frame[abi.NEXT], frame)
    for index in range(abi.HEADER_WORDS, abi.HEADER_WORDS + first[abi.INPUT_COUNT]):
        successor[index] = frame[index]
    successor[abi.POSITION], first[abi.CURRENT] = 0, frame[abi.NEXT]
    return True


@compiled
def run(address: int, scratch: Pointer) -> int:
    """Runs the tape whose frame is at `address`, from where it last paused."""
    first, callers_mode = pointer_to(address, np.int64), exchange_float_mode(STANDARD_FLOAT_MODE)
    status, deadline = abi.PAUSED, nanoseconds() + _SLICE_NANOSECONDS
    while status == abi.PAUSED:
        frame = pointer_to(first[abi.CURRENT] or address, first)
        frame[abi.FRAME] = address_of(frame)
        status = _interpret(frame, scratch, first, deadline)
        if status == abi.GUARD_FAILED and frame[abi.NEXT] != 0 and _hand_on(frame, first):
            status = abi.PAUSED
        if status == abi.PAUSED and nanoseconds() > deadline:
            break
    exchange_float_mode(callers_mode)
    return status


@compiled
def set_float_mode(mode: int, scratch: Pointer) -> int:
    """Takes the mode in place of a task number, and returns the mode before."""
    return int(exchange_float_mode(mode))
