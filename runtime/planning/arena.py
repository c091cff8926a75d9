"""Places a plan's intermediate buffers in one block, reusing the room of those that are no longer read."""

import bisect
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from atc_det.runtime.planning.tensor import Array, Buffer

ALIGNMENT = 64


def aligned_bytes(size: int) -> Array:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


def lay_out(lifetimes: Mapping[Buffer, tuple[int, int]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset and the block's size, given the first and last step that touch each buffer."""
    born: defaultdict[int, list[Buffer]] = defaultdict(list)
    dying: defaultdict[int, list[Buffer]] = defaultdict(list)
    for buffer, (first, last) in lifetimes.items():
        born[first].append(buffer)
        dying[last].append(buffer)
    room, offsets = _Room(), {}
    for step in sorted(born.keys() | dying.keys()):
        for buffer in born[step]:
            offsets[buffer] = room.take(_padded(buffer))
        for buffer in dying[step]:
            room.give_back(offsets[buffer], _padded(buffer))
    return offsets, room.end


def _padded(buffer: Buffer) -> int:
    return -(-max(buffer.nbytes, 1) // ALIGNMENT) * ALIGNMENT


class _Room:
    def __init__(self) -> None:
        self.end = 0
        self._holes: list[tuple[int, int]] = []  # (start, end), in order, never adjacent

    def take(self, size: int) -> int:
        fitting = [hole for hole in self._holes if hole[1] - hole[0] >= size]
        if not fitting:
            start = self._holes.pop()[0] if self._holes and self._holes[-1][1] == self.end else self.end
            self.end = start + size
            return start
        start, end = min(fitting, key=lambda hole: hole[1] - hole[0])
        index = self._holes.index((start, end))
        self._holes[index : index + 1] = [(start + size, end)] if start + size < end else []
        return start

    def give_back(self, start: int, size: int) -> None:
        end, index = start + size, bisect.bisect(self._holes, (start,))
        if index < len(self._holes) and self._holes[index][0] == end:
            end = self._holes.pop(index)[1]
        if index and self._holes[index - 1][1] == start:
            index -= 1
            start = self._holes.pop(index)[0]
        self._holes.insert(index, (start, end))
