"""Cuts a data set into batches that the artifact accepts. The cut depends on the data and the batch size alone."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from atc_det.data_sets.data_set import Bucket, DataSet
from atc_det.formats.stored_arrays import Array
from atc_det.heuristics.batch_axes import accepted_sizes, with_batch_size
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
    bucket: Bucket = field(repr=False)

    @property
    def rows(self) -> int:
        return sum(len(span.rows) for span in self.spans)

    def positions(self) -> list[int]:
        real = [span.position + row for span in self.spans for row in range(len(span.rows))]
        return real + real[-1:] * (self.size - len(real))


class Batches:
    def __init__(self, session: InferenceSession, data: DataSet) -> None:
        self._session, self._data, self._notice = session, data, data.listing.notice
        self._accepted = cache(lambda shapes, wanted: accepted_sizes(session, dict(shapes), data.axes, [wanted]))
        # Sample i has the spans from bounds[i] up to bounds[i + 1].
        self.bounds = array("q", [0]) * (len(data.rows) + 1)
        for span in (span for batch in self for span in batch.spans):
            self.bounds[span.sample + 1] = max(self.bounds[span.sample + 1], span.number + 1)
        self.span_count = self.bounds[-1]

    def __iter__(self) -> Iterator[Batch]:
        number = position = 0
        filling: dict[Bucket, tuple[list[Span], int]] = {}
        for sample, (count, bucket) in enumerate(zip(self._data.rows, self._data.buckets, strict=True)):
            capacity, start = self._capacity(sample, count, bucket), 0
            if capacity is None:
                yield Batch((Span(number, sample, range(count), position),), count, True, bucket)
                number += 1
            while capacity and start < count:
                spans, room = filling.pop(bucket, ([], capacity))
                rows = range(start, min(count, start + room))
                spans.append(Span(number, sample, rows, position + start))
                number, start = number + 1, rows.stop
                if len(rows) < room:
                    filling[bucket] = spans, room - len(rows)
                else:
                    yield self._batch(spans, bucket)
            position += count
        yield from (self._batch(spans, bucket) for bucket, (spans, _) in filling.items())

    def label(self, batch: Batch) -> str:
        """Names a batch in messages."""
        first, place = batch.spans[0], self._data.listing.label(batch.spans[0].sample)
        if len(batch.spans) > 1:
            return f"the batch from {place} to {self._data.listing.label(batch.spans[-1].sample)}"
        return place if batch.is_whole else f"rows {first.rows.start} to {first.rows.stop - 1} of {place}"

    def feeds(self, batch: Batch) -> dict[str, Array]:
        """Padding repeats the last row, which is valid input and widens no range of values."""
        parts = [self._data.read(span.sample, span.rows) for span in batch.spans]
        feeds = dict(parts[0])
        for name in () if batch.is_whole else feeds:
            if (axis := self._data.axes.get(name)) is not None:
                padding = np.take(parts[-1][name], [-1] * (batch.size - batch.rows), axis)
                feeds[name] = np.concatenate([*(part[name] for part in parts), padding], axis)
        return feeds

    def _capacity(self, sample: int, count: int, bucket: Bucket) -> int | None:
        """The rows in a full batch of the sample's bucket, or None if the sample runs whole."""
        wanted = self._data.batch_size or count
        if not bucket.has_rows or not count:
            return None
        if not (sizes := self._accepted(bucket.shapes, wanted)):
            raise self._no_size_fits(sample, count, bucket)
        if self._data.batch_size is None and wanted in sizes:
            return None
        capacity: int = max((size for size in sizes if size <= wanted), default=sizes[0])
        if capacity != wanted:
            self._notice(f"The artifact takes no batch of {wanted}, so batches have {capacity} rows.")
        return capacity

    def _batch(self, spans: list[Span], bucket: Bucket) -> Batch:
        rows = sum(len(span.rows) for span in spans)
        size = next(size for size in self._accepted(bucket.shapes, rows) if size >= rows)
        if size > rows:
            self._notice("A short batch is filled with copies of its last row, whose results are dropped.")
        return Batch(tuple(spans), size, size == rows == self._data.rows[spans[0].sample] == len(spans[0].rows), bucket)

    def _no_size_fits(self, sample: int, count: int, bucket: Bucket) -> AtcError:
        shapes = spell_profile(with_batch_size(dict(bucket.shapes), self._data.axes, count))
        limits = self._session.shape_limits
        allowed = " or ".join(map(spell_profile, limits.profiles)) or "; ".join(
            f"{value.name}: {spell_ranges(limits.ranges[value.name]) if value.name in limits.ranges else value}"
            for value in self._session.get_inputs()
        )
        return AtcError(
            Code.BAD_FEED,
            f"The feeds in {self._data.listing.label(sample)} have the shapes {shapes}, which fit at no batch size. "
            f"The artifact takes {allowed}. Correct the data, or --batch_axis.",
        )
