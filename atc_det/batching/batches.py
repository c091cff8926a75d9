"""Cuts a data set into batches that the artifact accepts. The cut depends on the data and the batch size alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from atc_det.batching.data_set import DataSet, Kind
from atc_det.formats.stored_arrays import Array
from atc_det.heuristics.batch_axes import fits, named_sizes
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.session import InferenceSession
from atc_det.runtime.shape_limits import spell_profile, spell_ranges


@dataclass(frozen=True)
class Span:
    """Rows of one sample. Spans are numbered in the data set's order, and `position` is the first row's place in it."""

    number: int
    sample: int
    rows: range
    position: int


@dataclass(frozen=True)
class Batch:
    """`size` counts the padding too. A whole batch is one sample as it stands, so its outputs need no batch axis."""

    spans: tuple[Span, ...]
    size: int
    is_whole: bool

    @property
    def rows(self) -> int:
        return sum(len(span.rows) for span in self.spans)

    def positions(self) -> list[int]:
        real = [span.position + row for span in self.spans for row in range(len(span.rows))]
        return real + real[-1:] * (self.size - len(real))


class Batches:
    def __init__(self, session: InferenceSession, data: DataSet, batch_size: int | None) -> None:
        self._session, self._data, self._batch_size = session, data, batch_size
        self._accepted = cache(self._accepted_sizes)
        self._named_sizes = named_sizes(session)

    def __iter__(self) -> Iterator[Batch]:
        number = position = 0
        filling: dict[int, tuple[list[Span], int]] = {}
        for sample, (count, kind) in enumerate(zip(self._data.rows, self._data.kind_of, strict=True)):
            capacity, start = self._capacity(sample), 0
            if capacity is None:
                yield Batch((Span(number, sample, range(count), position),), count, True)
                number, start = number + 1, count
            while capacity and start < count:
                spans, room = filling.pop(kind, ([], capacity))
                rows = range(start, min(count, start + room))
                spans.append(Span(number, sample, rows, position + start))
                number, start = number + 1, rows.stop
                if len(rows) < room:
                    filling[kind] = spans, room - len(rows)
                else:
                    yield self._batch(spans)
            position += count
        yield from (self._batch(spans) for spans, _ in filling.values())

    def feeds(self, batch: Batch) -> dict[str, Array]:
        """Padding repeats the last row, which is valid input and widens no range of values."""
        parts = [self._data.read(span.sample, span.rows) for span in batch.spans]
        feeds = dict(parts[0])
        for name in () if batch.is_whole else feeds:
            if (axis := self._data.reader.axes.get(name)) is not None:
                padding = np.take(parts[-1][name], [-1] * (batch.size - batch.rows), axis)
                feeds[name] = np.concatenate([*(part[name] for part in parts), padding], axis)
        return feeds

    def _capacity(self, sample: int) -> int | None:
        """The rows in a full batch of its kind, or None if it is to run as it stands."""
        count, kind = self._data.rows[sample], self._data.kinds[self._data.kind_of[sample]]
        wanted = self._batch_size or count
        if not kind.has_rows or not count:
            return None
        if not (sizes := self._accepted(Kind(kind.shapes, True), wanted)):
            raise self._misfit(sample, kind)
        if self._batch_size is None and wanted in sizes:
            return None
        capacity = max((size for size in sizes if size <= wanted), default=sizes[0])
        if capacity != wanted:
            self._data.reader.notice(f"The artifact takes no batch of {wanted}, so batches have {capacity} rows.")
        return capacity

    def _batch(self, spans: list[Span]) -> Batch:
        rows, kind = sum(len(span.rows) for span in spans), self._data.kinds[self._data.kind_of[spans[0].sample]]
        size = next(size for size in self._accepted(Kind(kind.shapes, True), rows) if size >= rows)
        if size > rows:
            self._data.reader.notice("A short batch is filled with copies of its last row, whose results are dropped.")
        return Batch(tuple(spans), size, size == rows == self._data.rows[spans[0].sample] == len(spans[0].rows))

    def _accepted_sizes(self, kind: Kind, wanted: int) -> list[int]:
        def blank(size: int) -> dict[str, Array]:
            return {name: np.broadcast_to(False, shape) for name, shape in kind.shapes_for(size).items()}

        return [size for size in sorted({wanted, *self._named_sizes}) if fits(self._session, blank(size))]

    def _misfit(self, sample: int, kind: Kind) -> AtcError:
        limits = self._session.shape_limits
        allowed = " or ".join(map(spell_profile, limits.profiles)) or "; ".join(
            f"{value.name}: {spell_ranges(limits.ranges[value.name]) if value.name in limits.ranges else value}"
            for value in self._session.get_inputs()
        )
        return AtcError(
            Code.BAD_FEED,
            f"The feeds in {self._data.listing.label(sample)} have the shapes "
            f"{spell_profile(kind.shapes_for(self._data.rows[sample]))}, which fit at no batch size. "
            f"The artifact takes {allowed}. Correct the data, or --batch_axis.",
        )
