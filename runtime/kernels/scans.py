"""Kernels that go through rows in order: running totals, scatters, and the reduction of a scatter's groups."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, Function, Pointer, Reducer
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled
from atc_det.runtime.kernels.native.memory import load, load_repeated, stack, store
from atc_det.runtime.kernels.native.simd import convert, lane_numbers
from atc_det.runtime.kernels.reduction import reduce_lanes


@compiled
def count_up(task: int, scratch: Pointer, out: Pointer, size: int, share: int) -> int:
    end = min(size, (task + 1) * share)
    for at in range(task * share, end, LANES):
        store(out + at, convert(lane_numbers() + at, out), end - at)
    return 0


@compiled
def accumulate(
    task: int, scratch: Pointer, merge: Function, rows: Pointer, height: int, width: int, neutral: Pointer, lag: int
) -> int:
    """Replaces 16 columns by their running totals. With `lag`, a total leaves out its own row."""
    total, count = load_repeated(neutral), width - task * LANES
    for row in range(height):
        place = rows + (row * width + task * LANES)
        before = total
        total = merge(total, load(place, count))
        store(place, before if lag else total, count)
    return 0


@compiled
def overwrite(
    task: int, scratch: Pointer, out: Pointer, rows: Pointer, targets: Pointer, count: int, width: int
) -> int:
    """One task, so that the last row with a target wins."""
    for row in range(count):
        target, source = out + targets[row] * width, rows + row * width
        if width == 1:
            target[0] = source[0]
        else:
            for at in range(0, width, LANES):
                store(target + at, load(source + at, width - at), width - at)
    return 0


@compiled
def group(
    task: int, scratch: Pointer, starts: Pointer, order: Pointer, targets: Pointer, count: int, groups: int
) -> int:
    """A counting sort. Group g lists g itself, then `groups + i` for each i in turn whose target is g."""
    for target in range(groups):
        starts[target] = 1
    for index in range(count):
        starts[targets[index]] += 1
    for target in range(1, groups):
        starts[target] += starts[target - 1]
    starts[groups] = groups + count
    for item in range(groups + count - 1, -1, -1):
        target = item if item < groups else targets[item - groups]
        starts[target] -= 1
        order[starts[target]] = item
    return 0


@compiled
def reduce_groups(
    task: int,
    scratch: Pointer,
    reducer: Reducer,
    out: Pointer,
    rows: Pointer,
    starts: Pointer,
    neutral: Pointer,
    width: int,
    size: int,
    share: int,
) -> int:
    """`size` and `share` count vectors of outputs. A group of one row is copied."""
    strides = stack(np.int64, 3)
    for vector in range(task * share, min(size, (task + 1) * share)):
        target, part = split_index(vector, (width + LANES - 1) // LANES)
        column, terms = part * LANES, starts[target + 1] - starts[target]
        source, lanes = rows + (starts[target] * width + column), min(LANES, width - column)
        strides[0], strides[1], strides[2] = 1, terms, width
        result = load(source, lanes) if terms == 1 else reduce_lanes(reducer, neutral, source, strides, terms, lanes, 1)
        store(out + (target * width + column), result, lanes)
    return 0
