"""Kernels that go through rows in order: running totals, scatters, and the reduction of a scatter's groups."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, Function, Groups, Pointer, Reducer
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, load_repeated, pointer_to, stack, store
from atc_det.runtime.kernels.native.simd import convert, lane_numbers
from atc_det.runtime.kernels.reduction import reduce_lanes

# Within one chunk of every reducer, so that padding a group cannot change a tree of additions.
_TALLEST_BLOCK = 32
_BLOCK_WORDS = _TALLEST_BLOCK * LANES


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
def search(task: int, scratch: Pointer, out: Pointer, rows: Pointer, length: int, bounds: Pointer, count: int) -> int:
    """For each of a task's `count` bounds, how many elements of its row, which never falls, are at most that."""
    row = rows + task * length
    for index in range(task * count, (task + 1) * count):
        low, high = 0, length
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if row[middle] <= bounds[index] else (low, middle)
        out[index] = low
    return 0


@inlined
def _copy_row(target: Pointer, source: Pointer, width: int) -> None:
    if width == 1:
        target[0] = source[0]
    else:
        for at in range(0, width, LANES):
            store(target + at, load(source + at, width - at), width - at)


@compiled
def overwrite(
    task: int, scratch: Pointer, out: Pointer, height: int, rows: Pointer, targets: Pointer, count: int, width: int
) -> int:
    """One task, so that the last row with a target wins. Fails on a target out of range."""
    for row in range(count):
        if not 0 <= targets[row] < height:
            return 1
        _copy_row(out + targets[row] * width, rows + row * width, width)
    return 0


@compiled
def group(task: int, scratch: Pointer, groups: Groups, tallies: Pointer, targets: Pointer, count: int) -> int:
    """A counting sort of the updates by their target. It touches `tallies`, a word a row, only at those."""
    for index in range(count):
        tallies[targets[index]] = 0
    found = 0
    for index in range(count):
        target = targets[index]
        groups.targets[found] = target
        found += tallies[target] == 0
        tallies[target] += 1
    start = 0
    for index in range(found):
        target = groups.targets[index]
        groups.starts[index], tallies[target], start = start, start, start + tallies[target]
    for index in range(found, groups.most + 1):
        groups.starts[index] = count
    for index in range(count):
        target = targets[index]
        groups.order[tallies[target]] = index
        tallies[target] += 1
    return 0


@inlined
def _reduce_side_by_side(
    reducer: Reducer, out: Pointer, updates: Pointer, groups: Groups, first: int, lanes: int, neutral: Pointer
) -> bool:
    """Rows of one element, with a group in each lane. Declines if one has many updates, or none."""
    starts, targets, height = groups.starts + first, groups.targets + first, 0
    for index in range(lanes):
        height = max(height, 1 + starts[index + 1] - starts[index])
    if height > _TALLEST_BLOCK or starts[lanes] == starts[lanes - 1]:
        return False
    block, strides = pointer_to(stack(np.int64, _BLOCK_WORDS), out), stack(np.int64, 3)
    strides[0], strides[1], strides[2] = 1, height, LANES
    for row in range(height):
        store(block + row * LANES, load_repeated(neutral))
    for index in range(lanes):
        block[index] = out[targets[index]]
        for term in range(starts[index + 1] - starts[index]):
            block[(term + 1) * LANES + index] = updates[groups.order[starts[index] + term]]
    store(block, reduce_lanes(reducer, neutral, block, strides, height, LANES, 1))
    for index in range(lanes):
        out[targets[index]] = block[index]
    return True


@inlined
def _reduce_group(
    reducer: Reducer,
    row: Pointer,
    updates: Pointer,
    order: Pointer,
    count: int,
    width: int,
    terms: Pointer,
    neutral: Pointer,
) -> None:
    strides, spacing = stack(np.int64, 3), min(width, LANES)
    strides[0], strides[1], strides[2] = 1, count + 1, spacing
    for column in range(0, width, LANES):
        lanes = min(LANES, width - column)
        _copy_row(terms, row + column, lanes)
        for term in range(count):
            _copy_row(terms + (term + 1) * spacing, updates + (order[term] * width + column), lanes)
        if count == 1:  # The usual case needs no loop and no tree.
            state = reducer.merge(reducer.lift(load_repeated(neutral)), reducer.lift(load(terms, lanes)))
            state = reducer.merge(state, reducer.lift(load(terms + spacing, lanes)))
            result = reducer.finish(state, terms, strides, 2, lanes, 1)
        else:
            result = reduce_lanes(reducer, neutral, terms, strides, count + 1, lanes, 1)
        store(row + column, result, lanes)


@compiled
def reduce_groups(
    task: int,
    scratch: Pointer,
    reducer: Reducer,
    out: Pointer,
    updates: Pointer,
    width: int,
    groups: Groups,
    spare: Pointer,
    neutral: Pointer,
    share: int,
) -> int:
    """Reduces each target row of `out` with its updates. `spare` has up to 16 columns for each group and update."""
    end = min(groups.most, (task + 1) * share)
    for first in range(task * share, end, LANES):
        lanes = min(LANES, end - first)
        if width == 1 and _reduce_side_by_side(reducer, out, updates, groups, first, lanes, neutral):
            continue
        for index in range(first, first + lanes):
            start, count = groups.starts[index], groups.starts[index + 1] - groups.starts[index]
            if count == 0:
                return 0
            row, terms = out + groups.targets[index] * width, spare + (start + index) * min(width, LANES)
            _reduce_group(reducer, row, updates, groups.order + start, count, width, terms, neutral)
    return 0
