"""Transposes an array from one file to another, a tile at a time, so that reads and writes are both long."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

TILE_BYTES = 1 << 22
_READ_BYTES = 1 << 18


def transpose_file(
    source: IO[bytes], start: int, itemsize: int, shape: Sequence[int], axes: Sequence[int], target: IO[bytes]
) -> None:
    """As `numpy.transpose(array, axes)`. Both files are row-major, and the source's elements begin at `start`."""
    extents = _tile_shape(shape, axes, TILE_BYTES // itemsize)
    for corner in product(*(range(0, size, extent) for size, extent in zip(shape, extents, strict=True))):
        box = [range(low, min(low + extent, size)) for low, extent, size in zip(corner, extents, shape, strict=True)]
        tile = np.empty([*map(len, box)], f"V{itemsize}")
        for offset, run in _runs(tile, box, shape):
            read_into(run, source, start + offset * itemsize)
        tile = np.ascontiguousarray(tile.transpose(axes))
        for offset, run in _runs(tile, [box[axis] for axis in axes], [shape[axis] for axis in axes]):
            target.seek(offset * itemsize)
            target.write(run.data)


def read_into(elements: NDArray[Any], file: IO[bytes], position: int) -> None:
    file.seek(position)
    room = elements.view(np.uint8).data
    while room:
        if not (chunk := file.read(min(len(room), _READ_BYTES))):
            raise EOFError("it ends early")
        room[: len(chunk)] = chunk
        room = room[len(chunk) :]


def _tile_shape(shape: Sequence[int], axes: Sequence[int], elements: int) -> list[int]:
    """Doubles the innermost axis that can still grow, in the source's order and the target's by turns."""
    extents, orders = [1] * len(shape), [range(len(shape)), axes]
    while extents != list(shape) and 2 * math.prod(extents) <= elements:
        axis = next(axis for axis in reversed(orders[0]) if extents[axis] < shape[axis])
        extents[axis] = min(2 * extents[axis], shape[axis])
        orders.reverse()
    return extents


def _runs(tile: NDArray[Any], box: Sequence[range], shape: Sequence[int]) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """The parts of a tile that are contiguous in its file, each with the index of its first element there."""
    cut = max((axis for axis, size in enumerate(shape) if len(box[axis]) < size), default=0)
    firsts = np.ix_(*box[:cut], *(indices[:1] for indices in box[cut:]))
    offsets = np.ravel_multi_index(firsts, shape).ravel().tolist()
    return zip(offsets, tile.reshape(len(offsets), -1).view(np.uint8), strict=True)
