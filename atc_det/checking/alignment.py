"""Finds the parts of two tensors that belong to the same sample or the same tokens.

Inside a graph the batch and the tokens may lie along any axis, along several, or merged with others. So every
placement that the two shapes allow is tried, and the tensors agree if one of them gives equal bytes.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from atc_det.checking.distances import Array, bits

_MOST_PLACEMENTS = 200


class Window(NamedTuple):
    """`length` places on an axis, which has `sizes[0]` in the first run and `sizes[1]` in the second."""

    sizes: tuple[int, int]
    starts: tuple[int, int]
    length: int


class _Cut(NamedTuple):
    """An axis is split as [outer, size, inner], and the window is taken from the middle."""

    window: Window
    outer: int = 1
    inner: int = 1


@dataclass(frozen=True)
class Alignment:
    """With no window, whole tensors are compared. An axis that no window explains is cut to the shorter one's size."""

    window: Window | None = None
    from_end: bool = False

    def is_certain(self, a: Array, b: Array) -> bool:
        """Whether the window explains every size that differs."""
        pairs = zip(a.shape, b.shape, strict=False)
        return a.ndim == b.ndim and all(x == y or any(self._windowed(x, y)) for x, y in pairs)

    def agree(self, a: Array, b: Array) -> bool:
        return a.dtype == b.dtype and any(np.array_equal(bits(x), bits(y)) for x, y in self._parts(a, b))

    def closest(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The pair of parts with the smallest share of differences."""
        best, least = (a, b), 2.0
        for x, y in self._parts(a, b):
            if (share := np.count_nonzero(bits(x) != bits(y)) / max(x.size, 1)) < least:
                best, least = (x, y), share
            if not share:
                break
        return best

    def _parts(self, a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
        if self.window is None:
            yield from [(a, b)] * (a.shape == b.shape)
            return
        if a.ndim != b.ndim:  # A Squeeze drops the batch axis when it has one row.
            for axis in range(min(a.ndim, b.ndim) + 1 if abs(a.ndim - b.ndim) == 1 else 0):
                x, y = (np.expand_dims(a, axis), b) if a.ndim < b.ndim else (a, np.expand_dims(b, axis))
                yield from self._parts(x, y) if self.is_certain(x, y) else ()
            return
        choices = [self._cuts(x, y) for x, y in zip(a.shape, b.shape, strict=True)]
        placements = (cuts for cuts in itertools.product(*choices) if _is_likely(cuts))
        for cuts in itertools.islice(placements, _MOST_PLACEMENTS):
            yield _take(a, cuts, 0), _take(b, cuts, 1)

    def _cuts(self, x: int, y: int) -> list[_Cut]:
        length = min(x, y)
        common = _Cut(Window((x, y), (x - length, y - length) if self.from_end else (0, 0), length))
        windowed = list(self._windowed(x, y))
        return [common, *windowed] if x == y else windowed or [common]

    def _windowed(self, x: int, y: int) -> Iterator[_Cut]:
        if self.window:
            merged = x // self.window.sizes[0]
            if (x, y) == (merged * self.window.sizes[0], merged * self.window.sizes[1]):
                yield from (_Cut(self.window, n, merged // n) for n in range(1, merged + 1) if merged % n == 0)


def _is_likely(cuts: tuple[_Cut, ...]) -> bool:
    """Where the shapes give no hint, the window is merged into one axis at most."""
    return sum(cut.outer * cut.inner > 1 and len(set(cut.window.sizes)) == 1 for cut in cuts) <= 1


def _take(array: Array, cuts: tuple[_Cut, ...], side: int) -> Array:
    for axis, (window, outer, inner) in enumerate(cuts):
        if window.length != window.sizes[side]:
            before, after, start = array.shape[:axis], array.shape[axis + 1 :], window.starts[side]
            split = array.reshape(*before, outer, window.sizes[side], inner, *after)
            part = split[(slice(None),) * (axis + 1) + (slice(start, start + window.length),)]
            array = part.reshape(*before, outer * window.length * inner, *after)
    return array
