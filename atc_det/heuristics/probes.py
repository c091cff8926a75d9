"""Learns how a model treats its rows by running it on a few. Declared shapes are often wrong."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from atc_det.heuristics.batch_axes import Axes, Overrides, accepted_sizes, count_rows, fits, take_rows
from atc_det.runtime.errors import AtcError, Code, SampleIdsError
from atc_det.runtime.session import InferenceSession

# Not 1, at which a Squeeze drops the axis.
_PROBED_SIZES = 2, 3
_LEAST_SIZES = 1, 2, 3


class Copies:
    """A model's results for copies of one sample, at two batch sizes if it takes two."""

    def __init__(self, session: InferenceSession, feeds: Mapping[str, Any], input_axes: Axes) -> None:
        self._names = [value.name for value in session.get_outputs()]
        self._usual = next((axis for axis in input_axes.values() if axis is not None), 0)
        self._runs: dict[int, list[Any]] = {}
        self._extra: dict[str, dict[int, Any]] = {}
        if not (rows := count_rows(feeds, input_axes)):
            return
        for size in dict.fromkeys((*_PROBED_SIZES, rows)):
            if len(self._runs) < 2 and fits(session, batch := take_rows(feeds, input_axes, [0] * size)):
                try:
                    self._runs[size] = session.run(None, batch)
                except AtcError as error:  # An exporter may have fixed the batch size inside the graph.
                    if size == rows or error.code != Code.NODE_FAILED:
                        raise
        self._runs = self._runs or {rows: session.run(None, feeds)}

    def output_axes(self, overrides: Overrides = None) -> Axes:
        """The axis whose size follows the batch's."""
        return {name: (overrides or {}).get(name, self._following(name)) for name in self._names}

    def doubtful_size(self) -> int | None:
        """The only batch size that ran, if it leaves the batch axis of some output unsettled."""
        is_unsettled = any(self._arrays(name) and len(self.candidates(name)) != 1 for name in self._names)
        return next(iter(self._runs)) if len(self._runs) == 1 and is_unsettled else None

    def add(self, size: int, results: Mapping[str, Any]) -> None:
        """Takes results at a size that the model was not made for, where they differ just by a batch axis."""
        for name, result in results.items():
            for own_size, own in self._arrays(name).items():
                candidates, shape = self.candidates(name), np.shape(result)
                shapes = [(*own.shape[:axis], size, *own.shape[axis + 1 :]) for axis in candidates]
                if own_size == 1 and not candidates:  # A Squeeze may have dropped it.
                    shapes = [(*own.shape[:axis], size, *own.shape[axis:]) for axis in range(own.ndim + 1)]
                if shape in shapes:
                    self._extra[name] = {size: result}

    def rank(self, name: str) -> int:
        return max((result.ndim for result in self._arrays(name).values()), default=0)

    def candidates(self, name: str) -> set[int]:
        """The axes that could be the output's batch axis."""
        if not (results := self._arrays(name)):
            return set()
        each = ({axis for axis, length in enumerate(x.shape) if length == size} for size, x in results.items())
        if len(axes := set.intersection(*each)) > 1:  # As with a fixed batch. The copies are equal along the true one.
            axes = {axis for axis in axes if all(_is_uniform(x, axis) for x in results.values())} or axes
        return axes

    def _arrays(self, name: str) -> dict[int, Any]:
        results = self._extra.get(name) or {size: run[self._names.index(name)] for size, run in self._runs.items()}
        return results if all(isinstance(result, np.ndarray) for result in results.values()) else {}

    def _following(self, name: str) -> int | None:
        axes = self.candidates(name)
        return self._usual if self._usual in axes else min(axes, default=None)


def _is_uniform(array: Any, axis: int) -> bool:
    first = array.take([0], axis)
    return bool(((array == first) | ((array != array) & (first != first))).all())


def noise_follows_rows(session: InferenceSession, feeds: Mapping[str, Any], axes: Axes) -> bool:
    """Whether every random tensor has the batch on axis 0. At one size, another axis might match by chance."""
    for size in accepted_sizes(session, feeds, axes, _LEAST_SIZES)[:2]:
        try:
            session.run(None, take_rows(feeds, axes, [0] * size), sample_ids=range(size))
        except SampleIdsError:
            return False
        except AtcError as error:
            if error.code != Code.NODE_FAILED:
                raise
    return True


def mixed_output(session: InferenceSession, feeds: Mapping[str, Any], axes: Axes, output_axes: Axes) -> str | None:
    """An output in which the second row has other bytes after the first than it has alone. One look proves no more."""

    def last_row(rows: Sequence[int]) -> dict[str, Any]:
        results = session.run(names, take_rows(feeds, axes, rows), sample_ids=rows)
        return {
            name: (row.shape, row.tolist() if row.dtype == object else row.tobytes())
            for name, result in zip(names, results, strict=True)
            if (axis := output_axes[name] or 0) < result.ndim and result.shape[axis] == len(rows)
            for row in [result.take([-1], axis)]
        }

    names = [name for name, axis in output_axes.items() if axis is not None]
    sizes = accepted_sizes(session, feeds, axes, _LEAST_SIZES)
    for size in islice((size for size in sizes if size > 1 and names), 1):
        try:
            alone, among = last_row([1] * sizes[0]), last_row([0] * (size - 1) + [1])
        except AtcError:  # The run itself says what fails, and where.
            return None
        return next((name for name in names if name in alone and alone[name] != among.get(name)), None)
    return None
