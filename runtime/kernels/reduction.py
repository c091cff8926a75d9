"""Reductions over any strided block of terms, with the lanes along the terms or across the outputs."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, Function, Pointer, Reducer, Terms
from atc_det.runtime.kernels.native.counting import split_index, steps
from atc_det.runtime.kernels.native.folding import trade_lanes
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import gather, load, stack, store
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import convert, lane, lane_numbers, splat, swap_lanes, where
from atc_det.runtime.kernels.stride_tables import offset_at

_TREE_DEPTH = 64


@inlined
def keep_state(state: Vec, source: Pointer, strides: Pointer, terms: int, lanes: int, lane_stride: int) -> Vec:
    return state


@inlined
def load_padded(source: Pointer, count: int, padding: Vec) -> Vec:
    if count >= LANES:
        return load(source)
    return where(convert(lane_numbers(), np.int32) < count, load(source, count), padding)


@inlined
def merge_lanes(merge: Function, state: Vec) -> Vec:
    """Leaves the result in every lane."""
    state = merge(state, swap_lanes(state, 8))
    state = merge(state, swap_lanes(state, 4))
    state = merge(state, swap_lanes(state, 2))
    return merge(state, swap_lanes(state, 1))


@inlined
def _merge_lanes_of_each(merge: Function, states: Pointer) -> Vec:
    """Lane i gets `merge_lanes` of state i of 16, which it spoils. That takes 15 merges in place of 64."""
    for index in range(8):
        states[index] = merge(*trade_lanes(states[index], states[index + 8], 8))
    for index in range(4):
        states[index] = merge(*trade_lanes(states[index], states[index + 4], 4))
    for index in range(2):
        states[index] = merge(*trade_lanes(states[index], states[index + 2], 2))
    return merge(*trade_lanes(states[0], states[1], 1))


@inlined
def _read_along(source: Pointer, remaining: int, neutral: Vec, lanes: int, lane_stride: int) -> Vec:
    return load_padded(source, remaining, neutral)


@inlined
def _read_across(source: Pointer, remaining: int, neutral: Vec, lanes: int, lane_stride: int) -> Vec:
    return load(source, lanes) if lane_stride == 1 else gather(source, lane_stride, lanes)


@inlined
def _accumulate(
    reducer: Reducer,
    read: Function,
    step: int,
    neutral: Vec,
    source: Pointer,
    strides: Pointer,
    terms: int,
    lanes: int,
    lane_stride: int,
) -> Vec:
    run, stride = strides[1], strides[2]
    state = reducer.lift(neutral)
    pending = stack(state, _TREE_DEPTH)
    depth = chunks = 0
    for start in steps(0, terms, run):
        base = source + offset_at(strides, start)
        for first in steps(0, run, reducer.chunk * step):
            state = reducer.lift(neutral)
            for position in steps(first, min(run, first + reducer.chunk * step), step):
                x = read(base + position * stride, run - position, neutral, lanes, lane_stride)
                state = reducer.merge(state, reducer.lift(x))
            carries = chunks
            while carries & 1:
                depth, carries = depth - 1, carries >> 1
                state = reducer.merge(pending[depth], state)
            pending[depth] = state
            depth, chunks = depth + 1, chunks + 1
    for level in range(depth - 2, -1, -1):
        state = reducer.merge(pending[level], state)
    return state


@compiled
def _reduce_one(reducer: Reducer, neutral: Vec, source: Pointer, strides: Pointer, terms: int) -> Vec:
    """One output, in lane 0, from terms whose innermost stride is 1."""
    state = _accumulate(reducer, _read_along, LANES, neutral, source, strides, terms, 1, 0)
    return reducer.finish(merge_lanes(reducer.merge, state), source, strides, terms, 1, 0)


@inlined
def reduce_lanes(
    reducer: Reducer, neutral: Pointer, source: Pointer, strides: Pointer, terms: int, lanes: int, lane_stride: int
) -> Vec:
    """One output a lane."""
    block = source, strides, terms, lanes, lane_stride
    return reducer.finish(_accumulate(reducer, _read_across, 1, splat(neutral[0], source), *block), *block)


@inlined
def sum_row(summation: Reducer, row: Pointer, length: int) -> Vec:
    """The sum of a dense row, in every lane."""
    strides = stack(np.int64, 3)
    strides[0], strides[1], strides[2] = 1, length, 1
    return splat(lane(_reduce_one(summation, splat(0, row), row, strides, length), 0), row)


@compiled
def reduce_along(
    task: int, scratch: Pointer, reducer: Reducer, out: Pointer, terms: Terms, size: int, share: int
) -> int:
    neutral = splat(terms.neutral[0], out)
    for index in range(task * share, min(size, (task + 1) * share)):
        source = terms.data + offset_at(terms.output_strides, index)
        out[index] = lane(_reduce_one(reducer, neutral, source, terms.strides, terms.per_output), 0)
    return 0


@compiled
def reduce_short_rows(
    task: int, scratch: Pointer, reducer: Reducer, out: Pointer, terms: Terms, size: int, share: int
) -> int:
    """`reduce_along` for one dense run within one chunk, which needs no tree. It counts as `reduce_across` does."""
    width, row_stride, length = terms.output_strides[1], terms.output_strides[2], terms.per_output
    neutral = splat(terms.neutral[0], out)
    states = stack(reducer.lift(neutral), LANES)
    for vector in range(task * share, min(size, (task + 1) * share)):
        row, column = split_index(vector, (width + LANES - 1) // LANES)
        first, count = row * width + column * LANES, min(LANES, width - column * LANES)
        source = terms.data + offset_at(terms.output_strides, first)
        for index in range(LANES):
            start = source + min(index, count - 1) * row_stride
            state = reducer.lift(load_padded(start, length, neutral))
            for at in range(LANES, length, LANES):
                state = reducer.merge(state, reducer.lift(load_padded(start + at, length - at, neutral)))
            states[index] = state
        state = reducer.merge(reducer.lift(neutral), _merge_lanes_of_each(reducer.merge, states))
        store(out + first, reducer.finish(state, source, terms.strides, length, count, row_stride), count)
    return 0


@compiled
def reduce_across(
    task: int, scratch: Pointer, reducer: Reducer, out: Pointer, terms: Terms, size: int, share: int
) -> int:
    """`size` and `share` count vectors of outputs. A vector stays within the outputs' innermost axis."""
    width, lane_stride = terms.output_strides[1], terms.output_strides[2]
    for vector in range(task * share, min(size, (task + 1) * share)):
        row, column = split_index(vector, (width + LANES - 1) // LANES)
        index, lanes = row * width + column * LANES, min(LANES, width - column * LANES)
        block = terms.data + offset_at(terms.output_strides, index), terms.strides, terms.per_output, lanes, lane_stride
        store(out + index, reduce_lanes(reducer, terms.neutral, *block), lanes)
    return 0
