"""Pools and convolutions of few channels: each window's terms in order, with the lanes across positions."""

from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.interface.abi import CHAIN_LENGTH, LANES, MAX_SWEEP_VECTORS, Function, Pointer, Sweep
from atc_det.runtime.kernels.native.counting import divide_up, steps
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import gather, load, load_repeated, pointer_to, stack, store
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.tuples import each
from atc_det.runtime.kernels.program import free_scratch, rectangle, run_program
from atc_det.runtime.kernels.stride_tables import fill_offsets

# Vectors are taken four at a time, so that their chains overlap. A short last group repeats its last one.
_GROUP = 0, 1, 2, 3
_SLOTS = MAX_SWEEP_VECTORS + len(_GROUP) - 1


class _Stretch(NamedTuple):
    """Some terms of every window, which lie at `offsets` from its start."""

    offsets: Pointer
    terms: int
    is_first: bool


@inlined
def _initial(place: int, index: int, windows: Sweep, stretch: _Stretch, sums: Pointer) -> Vec:
    return load_repeated(windows.initial) if stretch.is_first or windows.restarts else load(sums + place * LANES)


@inlined
def _take(result: Vec, index: int, combine: Function, data: Pointer, starts: Pointer, w: Pointer, at: Pointer) -> Vec:
    return combine(result, load(data + starts[index]), load_repeated(w + at[index]))


@inlined
def _keep(result: Vec, index: int, windows: Sweep, stretch: _Stretch, sums: Pointer) -> int:
    """Adding +0 ends a chain, and removes the sign of a zero."""
    if windows.restarts and not stretch.is_first:
        result = load(sums + index * LANES) + result
    store(sums + index * LANES, result + 0 if windows.weight_step else result)
    return 0


@inlined
def _whole_vectors(
    combine: Function, windows: Sweep, stretch: _Stretch, starts: Pointer, w: Pointer, filters: Pointer, sums: Pointer
) -> None:
    results = each(_initial, _GROUP, windows, stretch, sums)
    for k in range(stretch.terms):
        data, own = windows.data + stretch.offsets[k], w + k * windows.weight_step
        results = each(_take, results, combine, data, starts, own, filters)
    each(_keep, results, windows, stretch, sums)


@inlined
def _gathered_vector(
    combine: Function, windows: Sweep, stretch: _Stretch, start: int, w: Pointer, lanes: int, sums: Pointer
) -> None:
    result = _initial(0, 0, windows, stretch, sums)
    for k in range(stretch.terms):
        x = gather(windows.data + (start + stretch.offsets[k]), windows.lane_stride, lanes)
        result = combine(result, x, load_repeated(w + k * windows.weight_step))
    _keep(result, 0, windows, stretch, sums)


@compiled
def sweep(
    task: int, scratch: Pointer, epilogue: Pointer, combine: Function, windows: Sweep, grid: tuple[int, int, int, int]
) -> int:
    top, height, left, width = rectangle(task, *grid)
    spread, lane_stride, last = windows.spread, windows.lane_stride, windows.last_start
    block, across = pointer_to(free_scratch(scratch), windows.data), divide_up((width - 1) * spread + 1, LANES)

    # For each vector of the block, where its first window and its filter start. The rows' own come first.
    starts, filters, vectors = stack(np.int64, _SLOTS), stack(np.int64, _SLOTS), height * across
    fill_offsets(starts, windows.row_strides, top, height)
    fill_offsets(filters, windows.filter_strides, top, height)
    for row in range(height - 1, -1, -1):
        start, own_filter = starts[row] + left * spread * lane_stride, filters[row]
        for index in range(across):
            starts[row * across + index] = start + index * LANES * lane_stride
            filters[row * across + index] = own_filter
    for index in range(vectors, vectors + len(_GROUP) - 1):
        starts[index], filters[index] = starts[vectors - 1], filters[vectors - 1]

    offsets, length = stack(np.int64, CHAIN_LENGTH), windows.restarts or CHAIN_LENGTH
    for first in steps(0, windows.terms, length):
        stretch = _Stretch(offsets, min(length, windows.terms - first), first == 0)
        w = windows.weights + first * windows.weight_step
        fill_offsets(offsets, windows.term_strides, first, stretch.terms)
        for group in range(0, vectors, len(_GROUP)):
            # Lanes past the end of a row are thrown away, so they may read anything up to the last window.
            at = starts + group
            if lane_stride == 1 and max(at[0], at[1], at[2], at[3]) + LANES - 1 <= last:
                _whole_vectors(combine, windows, stretch, at, w, filters + group, block + group * LANES)
                continue
            for index in range(group, min(group + len(_GROUP), vectors)):
                start, own, sums = starts[index], w + filters[index], block + index * LANES
                if start + (LANES - 1) * lane_stride <= last:
                    _gathered_vector(combine, windows, stretch, start, own, LANES, sums)
                else:
                    lanes = divide_up(last + 1 - start, lane_stride)
                    _gathered_vector(combine, windows, stretch, start, own, lanes, sums)

    for row in range(height if spread > 1 else 0):
        results = block + row * across * LANES
        for column in range(0, width, LANES):  # The last may read a little past its row, but within the scratch memory.
            store(results + column, gather(results + column * spread, spread, LANES))
    run_program(epilogue, scratch, top, height, left, width, block, across * LANES)
    return 0
