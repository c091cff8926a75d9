"""Pools and depthwise convolutions: each window's taps in order, with the lanes across channels."""

from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.formulas import maximum
from atc_det.runtime.kernels.native.counting import round_up
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, pointer_to, stack, store
from atc_det.runtime.kernels.native.primitives import LANES, Function, Pointer, Vec
from atc_det.runtime.kernels.native.simd import multiply_add, splat
from atc_det.runtime.kernels.program import free_scratch, rectangle, run_program
from atc_det.runtime.kernels.walks import fill_offsets

MAX_TASK_ROWS, MAX_TASK_COLUMNS = 224, 256


class Windows(NamedTuple):
    data: Pointer
    position_walk: Pointer
    tap_offsets: Pointer
    taps: int
    weights: Pointer  # [taps, channels]; only `weighted_sum` reads them.


@inlined
def largest(windows: Windows, corner: Pointer, weights: Pointer, channels: int, count: int) -> Vec:
    result = splat(-np.inf, corner)
    for tap in range(windows.taps):
        result = maximum(result, load(corner + windows.tap_offsets[tap], count))
    return result


@inlined
def ordered_sum(windows: Windows, corner: Pointer, weights: Pointer, channels: int, count: int) -> Vec:
    result = splat(0, corner)
    for tap in range(windows.taps):
        result = result + load(corner + windows.tap_offsets[tap], count)
    return result


@inlined
def weighted_sum(windows: Windows, corner: Pointer, weights: Pointer, channels: int, count: int) -> Vec:
    """One unbroken chain, as in `product.py`."""
    result = splat(0, corner)
    for tap in range(windows.taps):
        result = multiply_add(
            load(corner + windows.tap_offsets[tap], count), load(weights + tap * channels, count), result
        )
    return result + 0


@compiled
def slide(
    task: int, scratch: Pointer, epilogue: Pointer, combine: Function, windows: Windows, grid: tuple[int, int, int, int]
) -> int:
    top, height, left, width = rectangle(task, *grid)
    block, stride = pointer_to(free_scratch(scratch), windows.data), round_up(width, LANES)
    starts = stack(np.int64, MAX_TASK_ROWS)
    fill_offsets(starts, windows.position_walk, top, height)
    for row in range(height):
        for column in range(0, width, LANES):
            corner, weights = windows.data + (starts[row] + left + column), windows.weights + (left + column)
            store(block + (row * stride + column), combine(windows, corner, weights, grid[1], width - column))
    run_program(epilogue, scratch, top, height, left, width, block, stride)
    return 0
