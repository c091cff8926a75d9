"""Transposes an array in memory or from one file to another, tile by tile, so that reads and writes are both long."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

TILE_BYTES = 1 << 22
_READ_BYTES = _CACHED_BYTES = 1 << 18


def transpose_file(
    source: IO[bytes], start: int, itemsize: int, shape: Sequence[int], axes: Sequence[int], target: IO[bytes]
) -> None:
    """As `numpy.transpose(array, axes)`. Both files are row-major, and the source's elements begin at `start`."""
    for box in _boxes(shape, axes, TILE_BYTES // itemsize):
        tile = np.empty([*map(len, box)], f"V{itemsize}")
        for offset, run in _runs(tile, box, shape):
            read_into(run, source, start + offset * itemsize)
        tile = transposed(tile, axes)
        for offset, run in _runs(tile, [box[axis] for axis in axes], [shape[axis] for axis in axes]):
            target.seek(offset * itemsize)
            target.write(run.data)


def transposed(array: NDArray[Any], axes: Sequence[int]) -> NDArray[Any]:
    """From row-major to row-major. NumPy alone would miss the cache at every element."""
    if (view := array.transpose(axes)).flags.c_contiguous:
        return view
    out = np.empty(view.shape, array.dtype)
    for box in _boxes(array.shape, axes, _CACHED_BYTES // array.itemsize):
        parts = [slice(indices.start, indices.stop) for indices in box]
        # Copied first, since rows that lie a power of two apart evict each other.
        out[tuple(parts[axis] for axis in axes)] = array[tuple(parts)].copy().transpose(axes)
    return out


def read_into(elements: NDArray[Any], file: IO[bytes], position: int) -> None:
    file.seek(position)
    room = elements.view(np.uint8).data
    while room:
        if not (chunk := file.read(min(len(room), _READ_BYTES))):
            raise EOFError("it ends early")
        room[: len(chunk)] = chunk
        room = room[len(chunk) :]


def _boxes(shape: Sequence[int], axes: Sequence[int], elements: int) -> Iterator[Sequence[range]]:
    pairs = zip(shape, _tile_shape(shape, axes, elements), strict=True)
    return product(*([range(size)[low : low + extent] for low in range(0, size, extent)] for size, extent in pairs))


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
