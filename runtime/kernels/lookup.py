"""Copies the slices that indices name. It is the kernel of Gather, GatherElements and GatherND."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, Indices, Pointer
from atc_det.runtime.kernels.native.jit import compiled
from atc_det.runtime.kernels.native.memory import load, stack, store
from atc_det.runtime.kernels.stride_tables import fill_offsets

_BATCH = 256


@compiled
def look_up(
    task: int,
    scratch: Pointer,
    out: Pointer,
    data: Pointer,
    data_strides: Pointer,
    indices: Indices,
    length: int,
    slices: int,
    share: int,
) -> int:
    """Fails on an index out of range. Negative indices count from the end."""
    starts, positions = stack(np.int64, _BATCH), stack(np.int64, _BATCH)
    end = min(slices, (task + 1) * share)
    for first in range(task * share, end, _BATCH):
        count = min(_BATCH, end - first)
        fill_offsets(starts, data_strides, first, count)
        fill_offsets(positions, indices.index_strides, first, count)
        for item in range(count):
            source, target = data + starts[item], out + (first + item) * length
            for axis in range(indices.depth):
                index, size = indices.data[positions[item] + axis], indices.sizes[axis]
                if index < -size or index >= size:
                    return 1
                source = source + (index + size if index < 0 else index) * indices.strides[axis]
            if length == 1:
                target[0] = source[0]
            else:
                for at in range(0, length, LANES):
                    store(target + at, load(source + at, length - at), length - at)
    return 0
