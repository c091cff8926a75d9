"""Pools and depthwise convolutions: each window's taps in order, with the lanes across channels."""

from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.formulas import maximum
from atc_det.runtime.kernels.native.counting import round_up, split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, pointer_to, stack, store
from atc_det.runtime.kernels.native.primitives import LANES, Function, Pointer, Vec
from atc_det.runtime.kernels.native.simd import multiply_add
from atc_det.runtime.kernels.program import free_scratch, rectangle, run_program
from atc_det.runtime.kernels.walks import fill_offsets

MAX_TASK_ROWS, MAX_TASK_COLUMNS = 224, 256
# Windows are taken four at a time, which share their weights' loads.
_SLOTS = MAX_TASK_ROWS + 3


class Windows(NamedTuple):
    """Bit t of a position's word in `outside` says that tap t is padding, and is read from `padding` instead."""

    data: Pointer
    position_walk: Pointer
    tap_offsets: Pointer
    taps: int
    weights: Pointer  # [taps, channels], with a step of 0 where there are none.
    weight_step: int
    outside: Pointer
    positions: int
    padding: Pointer  # A vector of the value that every window also starts from.


@inlined
def largest(result: Vec, x: Vec, weight: Vec, is_last: bool) -> Vec:
    return maximum(result, x)


@inlined
def ordered_sum(result: Vec, x: Vec, weight: Vec, is_last: bool) -> Vec:
    return result + x


@inlined
def weighted_sum(result: Vec, x: Vec, weight: Vec, is_last: bool) -> Vec:
    """One unbroken chain, as in `product.py`."""
    total = multiply_add(x, weight, result)
    return total + 0 if is_last else total


@inlined
def _four(
    combine: Function,
    windows: Windows,
    starts: Pointer,
    outside: Pointer,
    at: int,
    channels: int,
    count: int,
    is_edge: bool,
) -> tuple[Vec, Vec, Vec, Vec]:
    a = b = c = d = load(windows.padding)
    for tap in range(windows.taps):
        place, weight = (
            windows.data + (at + windows.tap_offsets[tap]),
            load(windows.weights + (tap * channels + at) * windows.weight_step, count),
        )
        bit, is_last = 1 << min(tap, 63) if is_edge else 0, tap == windows.taps - 1
        a = combine(a, load(windows.padding if outside[0] & bit else place + starts[0], count), weight, is_last)
        b = combine(b, load(windows.padding if outside[1] & bit else place + starts[1], count), weight, is_last)
        c = combine(c, load(windows.padding if outside[2] & bit else place + starts[2], count), weight, is_last)
        d = combine(d, load(windows.padding if outside[3] & bit else place + starts[3], count), weight, is_last)
    return a, b, c, d


@compiled
def slide(
    task: int, scratch: Pointer, epilogue: Pointer, combine: Function, windows: Windows, grid: tuple[int, int, int, int]
) -> int:
    top, height, left, width = rectangle(task, *grid)
    block, stride = pointer_to(free_scratch(scratch), windows.data), round_up(width, LANES)
    starts, outside, position = stack(np.int64, _SLOTS), stack(np.int64, _SLOTS), split_index(top, windows.positions)[1]
    fill_offsets(starts, windows.position_walk, top, height)
    for row in range(height):
        outside[row], position = windows.outside[position], position + 1 if position + 1 < windows.positions else 0
    for row in range(height, height + 3):
        starts[row], outside[row] = starts[height - 1], outside[height - 1]
    for row in range(0, height, 4):
        is_edge = (outside[row] | outside[row + 1] | outside[row + 2] | outside[row + 3]) != 0
        for column in range(0, width, LANES):
            if is_edge or width - column < LANES:
                results = _four(
                    combine, windows, starts + row, outside + row, left + column, grid[1], width - column, True
                )
            else:
                results = _four(combine, windows, starts + row, outside + row, left + column, grid[1], LANES, False)
            for index, result in enumerate(results):
                store(block + ((row + index) * stride + column), result)
    run_program(epilogue, scratch, top, height, left, width, block, stride)
    return 0
