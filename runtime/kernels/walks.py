"""Where the elements of a strided block lie.

A walk is a table of words, [rank, size, stride, size, stride, ...], innermost axis first, with at least one axis.
"""

from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.primitives import Pointer


@inlined
def offset_at(walk: Pointer, index: int) -> int:
    """The offset of the element that comes `index`-th in row-major order."""
    offset = 0
    for axis in range(walk[0] - 1):
        index, position = split_index(index, walk[1 + 2 * axis])
        offset += position * walk[2 + 2 * axis]
    return int(offset + index * walk[2 * walk[0]])


@compiled
def fill_offsets(offsets: Pointer, walk: Pointer, start: int, count: int) -> None:
    """The offsets of `count` elements from the `start`-th on."""
    size, stride = walk[1], walk[2]
    done = 0
    while done < count:
        first = offset_at(walk, start + done)
        run = min(count - done, size - (start + done) % size)
        for index in range(run):
            offsets[done + index] = first + index * stride
        done += run
