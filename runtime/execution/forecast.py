"""Guesses a run's shapes from those before it. In decoding, each cache is one token longer than the last time."""

from collections.abc import Sequence

from atc_det.runtime.planning.tensor import Shape
from atc_det.runtime.segments.planner import Key


class Forecast:
    """A wrong guess costs one plan that nobody uses, so concurrent runs need no lock."""

    def __init__(self) -> None:
        self._last: Key = ()
        self._guess: Key | None = None

    def after(self, key: Key) -> Key | None:
        """The next key, once the shapes have grown twice by the same step."""
        last, was_right = self._last, key == self._guess
        self._last = key
        self._guess = guess = _continued(last, key) if last and last != key else None
        return guess if was_right else None


def _continued(before: Key, now: Key) -> Key | None:
    shapes: dict[tuple[Shape, Shape], Shape] = {}
    for (old, _, old_contents), (new, _, contents) in zip(before, now, strict=True):
        if (old, new) not in shapes:
            shapes[old, new] = tuple(2 * b - a for a, b in zip(old, new, strict=False))
        if old_contents != contents or not _has_grown(old, new):
            return None
    return tuple((shapes[old[0], new[0]], *new[1:]) for old, new in zip(before, now, strict=True))


def _has_grown(old: Sequence[int], new: Sequence[int]) -> bool:
    return len(old) == len(new) and all(map(int.__le__, old, new))
