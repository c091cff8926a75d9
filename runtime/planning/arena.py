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
        self._holes: list[tuple[int, int]] = []  # (size, start), in order. No two are adjacent.
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int) -> int:
        """The smallest hole that fits, or else room at the end."""
        index = bisect.bisect(self._holes, (size,))
        start = self._holes[index][1] if index < len(self._holes) else self._start_of.get(self.end, self.end)
        end = self._fill(start) if start < self.end else start
        if start + size < end:
            self._open(start + size, end)
        self.end = max(self.end, start + size)
        return start

    def give_back(self, start: int, size: int) -> None:
        end = self._fill(start + size) if start + size in self._end_of else start + size
        if start in self._start_of:
            self._fill(start := self._start_of[start])
        self._open(start, end)

    def _open(self, start: int, end: int) -> None:
        bisect.insort(self._holes, (end - start, start))
        self._end_of[start], self._start_of[end] = end, start

    def _fill(self, start: int) -> int:
        """Removes the hole that begins there, and returns its end."""
        end = self._end_of.pop(start)
        del self._start_of[end], self._holes[bisect.bisect_left(self._holes, (end - start, start))]
        return end
