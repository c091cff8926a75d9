"""Places a plan's intermediate buffers in one block, reusing the room of those that are no longer read."""

import bisect
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from atc_det.runtime.planning.tensor import Array, Buffer

ALIGNMENT = 64
_LARGEST_STEP = 1 << 16


def aligned_bytes(size: int) -> Array:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


def lay_out(lifetimes: Mapping[Buffer, tuple[int, int]]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset and the block's size, given the first and last step that touch each buffer."""
    offsets, size = _place(tuple([(_padded(buffer.nbytes), *span) for buffer, span in lifetimes.items()]))
    return dict(zip(lifetimes, offsets, strict=True)), size


@lru_cache(16)
def _place(spans: tuple[tuple[int, int, int], ...]) -> tuple[list[int], int]:
    births = [(first, False, index) for index, (_, first, _) in enumerate(spans)]
    deaths = [(last, True, index) for index, (_, _, last) in enumerate(spans)]
    room, offsets = _Room(), [0] * len(spans)
    for _, is_death, index in sorted(births + deaths):
        if is_death:
            room.give_back(offsets[index], spans[index][0])
        else:
            offsets[index] = room.take(spans[index][0])
    return offsets, room.end


def _padded(nbytes: int) -> int:
    """Sizes rise in steps of up to an eighth, so that a growing KV cache keeps one layout for many tokens."""
    step = min(max(1 << nbytes.bit_length() >> 4, ALIGNMENT), _LARGEST_STEP)
    return -(-max(nbytes, 1) // step) * step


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
