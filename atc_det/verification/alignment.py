"""Finds the parts of two tensors that belong to the same sample or the same tokens.

The batch and the tokens may lie along any axis, along several, or merged with others, so two shapes may allow several
layouts. A trace accepts any that gives equal bytes. A verdict keeps to one for all its trials: see evidence.py.
"""

import itertools
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from atc_det.diagnostics.distances import Array, bits

_MAX_LAYOUTS = 200

# For each axis: (outer, inner) if it splits as [outer, rows or tokens, inner], and None if it holds neither.
Layout: TypeAlias = tuple[tuple[int, int] | None, ...]
# By an output's name, and a tensor's index in it.
Layouts: TypeAlias = dict[tuple[str, int], set[Layout]]


class Window(NamedTuple):
    """`length` places on an axis, which has `sizes[0]` in the first run and `sizes[1]` in the second."""

    sizes: tuple[int, int]
    starts: tuple[int, int]
    length: int


@dataclass(frozen=True)
class Alignment:
    """An axis whose sizes the window does not explain is cut to the shorter one."""

    window: Window
    from_end: bool = False

    def explains_shapes(self, a: Array, b: Array) -> bool:
        """Whether the window explains every size that differs."""
        pairs = zip(a.shape, b.shape, strict=False)
        return a.ndim == b.ndim and all(x == y or self._splits(x, y) for x, y in pairs)

    def layouts(self, a: Array, b: Array) -> set[Layout]:
        return {layout for layout, _, _ in self._candidates(a, b)}

    def agree(self, a: Array, b: Array, among: Container[Layout] | None = None) -> bool:
        return a.dtype == b.dtype and any(not share for share, *_ in self._compared(a, b, among))

    def closest(self, a: Array, b: Array, among: Container[Layout] | None = None) -> tuple[Array, Array]:
        """The pair of parts with the smallest share of differences."""
        return min(self._compared(a, b, among), key=lambda each: each[0], default=(0, (), a, b))[2:]

    def closest_layouts(self, a: Array, b: Array, among: Container[Layout]) -> set[Layout]:
        shares = [(share, layout) for share, layout, _, _ in self._compared(a, b, among)]
        least = min((share for share, _ in shares), default=0)
        return {layout for share, layout in shares if share == least}

    def responding_layouts(self, a: Array, b: Array) -> set[Layout]:
        """The layout with no split, and those in which position 0 agrees and every split axis differs after it."""
        if a.shape != b.shape:
            return set()
        differs, first = np.asarray(bits(a) != bits(b)), self.window._replace(length=1)

        def differs_along(layout: Layout, along: int | None) -> bool:
            part = differs
            for axis, split in enumerate(layout):
                part = _take(part, axis, self.window if axis == along else first, split, 0) if split else part
            return bool(part.any())

        return {
            layout
            for layout in self.layouts(a, b)
            if not any(layout)
            or (not differs_along(layout, None) and all(differs_along(layout, i) for i, x in enumerate(layout) if x))
        }

    def _compared(
        self, a: Array, b: Array, among: Container[Layout] | None
    ) -> Iterator[tuple[float, Layout, Array, Array]]:
        """For each layout, the share of values that differ, and the two parts."""
        for layout, x, y in self._candidates(a, b):
            if among is None or layout in among:
                for axis, split in enumerate(layout):
                    window = self.window if split else self._overlap(x.shape[axis], y.shape[axis])
                    x, y = (_take(whole, axis, window, split or (1, 1), side) for side, whole in enumerate((x, y)))
                yield np.count_nonzero(bits(x) != bits(y)) / max(x.size, 1), layout, x, y

    def _candidates(self, a: Array, b: Array) -> Iterator[tuple[Layout, Array, Array]]:
        """The layouts that the shapes allow, strictest first, each with the two tensors at the same rank."""
        if a.ndim != b.ndim:  # A Squeeze drops the batch axis when it has one row.
            for axis in range(min(a.ndim, b.ndim) + 1 if abs(a.ndim - b.ndim) == 1 else 0):
                x, y = (np.expand_dims(a, axis), b) if a.ndim < b.ndim else (a, np.expand_dims(b, axis))
                yield from self._candidates(x, y) if self.explains_shapes(x, y) else ()
            return
        pairs = ((x == y, self._splits(x, y)) for x, y in zip(a.shape, b.shape, strict=True))
        choices = [[None, *splits] if is_equal or not splits else splits for is_equal, splits in pairs]
        for layout in itertools.islice(filter(self._is_likely, itertools.product(*choices)), _MAX_LAYOUTS):
            yield layout, a, b

    def _splits(self, x: int, y: int) -> list[tuple[int, int]]:
        first, second = self.window.sizes
        merged = x // first if (x % first, y) == (0, x // first * second) else 0
        return [(outer, merged // outer) for outer in range(1, merged + 1) if merged % outer == 0]

    def _is_likely(self, layout: Layout) -> bool:
        """Where the shapes give no hint, the window is merged into one axis at most."""
        return len(set(self.window.sizes)) > 1 or sum(split not in (None, (1, 1)) for split in layout) <= 1

    def _overlap(self, x: int, y: int) -> Window:
        length = min(x, y)
        return Window((x, y), (x - length, y - length) if self.from_end else (0, 0), length)


def _take(array: Array, axis: int, window: Window, split: tuple[int, int], side: int) -> Array:
    if window.length == window.sizes[side]:
        return array
    (outer, inner), before, after, start = split, array.shape[:axis], array.shape[axis + 1 :], window.starts[side]
    whole = array.reshape(*before, outer, window.sizes[side], inner, *after)
    part = whole[(slice(None),) * (axis + 1) + (slice(start, start + window.length),)]
    return part.reshape(*before, outer * window.length * inner, *after)
