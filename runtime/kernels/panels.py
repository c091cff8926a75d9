"""Copies a product's right operand into panels of 16 columns."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, Pointer, Right
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled
from atc_det.runtime.kernels.native.memory import gather, load, stack, store, transpose
from atc_det.runtime.kernels.native.tile import widened
from atc_det.runtime.kernels.stride_tables import fill_offsets, offset_at

_STRETCH = 256


@compiled
def pack(out: Pointer, step: int, source: Pointer, b: Right, first: int, depth: int, columns: int) -> None:
    """Takes `depth` terms, at most 256, from the `first` on. The panels that it writes are `step` apart."""
    offsets = stack(np.int64, _STRETCH)
    fill_offsets(offsets, b.depth_strides, first, depth)
    is_transposed = b.column_stride != 1 and b.depth_strides[0] == 1 and b.depth_strides[2] == 1
    for panel in range((columns + LANES - 1) // LANES):
        target, corner, count = out + panel * step, source + panel * b.panel_stride, columns - panel * LANES
        turned = depth // LANES * LANES if is_transposed else 0
        for k in range(0, turned, LANES):
            transpose(target + k * LANES, LANES, widened(corner) + offsets[k], b.column_stride, count)
        if b.column_stride == 1:
            for k in range(depth):
                store(target + k * LANES, widened(load(corner + offsets[k], count)))
        else:
            for k in range(turned, depth):
                store(target + k * LANES, widened(gather(corner + offsets[k], b.column_stride, count)))


@compiled
def pack_whole(task: int, scratch: Pointer, out: Pointer, b: Right, depth: int, columns: int, share: int) -> int:
    """`out` is [batch, panel, k, 16], and a task takes `share` panels of one batch."""
    panels = (columns + LANES - 1) // LANES
    batch, part = split_index(task, (panels + share - 1) // share)
    target = out + (batch * panels + part * share) * depth * LANES
    source = b.data + (offset_at(b.batch_strides, batch) + part * share * b.panel_stride)
    width = min(share * LANES, columns - part * share * LANES)
    for first in range(0, depth, _STRETCH):
        pack(target + first * LANES, depth * LANES, source, b, first, min(_STRETCH, depth - first), width)
    return 0
