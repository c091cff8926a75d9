"""Resize's weighted sums along two axes. Each source row is resized once, into a line that stays in cache.

Taps come in pairs and are added in order. A sum starts from -0, which changes no term.
"""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, LINE_ELEMENTS, Function, Pointer, Taps
from atc_det.runtime.kernels.native.counting import divide_up, split_index
from atc_det.runtime.kernels.native.jit import compiled
from atc_det.runtime.kernels.native.memory import load, load_repeated, pointer_to, stack, store
from atc_det.runtime.kernels.native.simd import convert, splat
from atc_det.runtime.kernels.stride_tables import offset_at

_MOST_LINES = 64
# With room for a last whole vector.
_LINE_STRIDE = LINE_ELEMENTS + LANES
_FEWEST_VECTOR_CHANNELS = 8


@compiled
def _resize_line(line: Pointer, source: Pointer, across: Taps, left: int, width: int, channels: int) -> None:
    stride, step = across.stride, across.outputs
    if channels >= _FEWEST_VECTOR_CHANNELS:
        for column in range(width):
            indices, weights = across.indices + (left + column), across.weights + (left + column)
            for channel in range(0, channels, LANES):
                total = splat(-0.0, line)
                for tap in range(across.taps):
                    values = load(source + (indices[tap * step] * stride + channel), channels - channel)
                    total = total + convert(values, line) * load_repeated(weights + tap * step)
                store(line + (column * channels + channel), total)
        return
    for at in range(0, width * channels, LANES):
        store(line + at, splat(-0.0, line))
    for tap in range(0, across.taps, 2):
        indices, weights = across.indices + (tap * step + left), across.weights + (tap * step + left)
        for channel in range(channels):
            target, values = line + channel, source + channel
            for column in range(width):
                first = values[indices[column] * stride] * weights[column]
                second = values[indices[step + column] * stride] * weights[step + column]
                target[0] = target[0] + first + second
                target = target + channels


@compiled
def interpolate(
    task: int,
    scratch: Pointer,
    finish: Function,
    out: Pointer,
    data: Pointer,
    plane_strides: Pointer,
    down: Taps,
    across: Taps,
    channels: int,
    rows: int,
    task_shape: tuple[int, int, int],
) -> int:
    """`out` is dense, as [plane, row, column, channel], and `rows` counts over all planes. `down` may have no taps.

    A task takes so many rows, columns and channels. It has all the channels, or else one column.
    """
    task_rows, task_columns, task_channels = task_shape
    rest, part = split_index(task, divide_up(channels, task_channels))
    band, block = split_index(rest, divide_up(across.outputs, task_columns))
    left, front = block * task_columns, part * task_channels
    width, depth = min(task_columns, across.outputs - left), min(task_channels, channels - front)
    sums, length, slots = pointer_to(scratch, across.weights), width * depth, min(down.taps, _MOST_LINES)
    lines, held = sums + _LINE_STRIDE, stack(np.int64, _MOST_LINES)
    for slot in range(slots):
        held[slot] = -1
    for row in range(band * task_rows, min(rows, (band + 1) * task_rows)):
        plane, position = split_index(row, down.outputs)
        source = data + (offset_at(plane_strides, plane) + front)
        if down.taps == 0:
            _resize_line(sums, source, across, left, width, depth)
        for tap in range(down.taps):
            index = down.indices[tap * down.outputs + position]
            slot = split_index(index, slots)[1]
            line, weight = lines + slot * _LINE_STRIDE, load_repeated(down.weights + (tap * down.outputs + position))
            if held[slot] != plane * down.size + index:
                held[slot] = plane * down.size + index
                _resize_line(line, source + index * down.stride, across, left, width, depth)
            for at in range(0, length, LANES):
                term = load(line + at) * weight
                store(sums + at, load(sums + at) + term if tap else term)
        target = out + ((row * across.outputs + left) * channels + front)
        for at in range(0, length, LANES):
            store(target + at, convert(finish(load(sums + at)), out), length - at)
    return 0
