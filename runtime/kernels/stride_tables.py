"""Stride tables: where the elements of a strided block lie.

A stride table is the words [rank, size, stride, size, stride, ...], innermost axis first, with at least one axis.
"""

from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined


@inlined
def offset_at(strides: Pointer, index: int) -> int:
    """The offset of the element that comes `index`-th in row-major order."""
    offset = 0
    for axis in range(strides[0] - 1):
        index, position = split_index(index, strides[1 + 2 * axis])
        offset += position * strides[2 + 2 * axis]
    return int(offset + index * strides[2 * strides[0]])


@compiled
def fill_offsets(offsets: Pointer, strides: Pointer, start: int, count: int) -> None:
    """The offsets of `count` elements from the `start`-th on."""
    size, stride = strides[1], strides[2]
    done = 0
    while done < count:
        first = offset_at(strides, start + done)
        run = min(count - done, size - (start + done) % size)
        for index in range(run):
            offsets[done + index] = first + index * stride
        done += run
