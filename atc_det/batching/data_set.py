"""The samples of a run. One pass checks and digests them all, so that a bad file is found before any work is done."""

import hashlib
import os
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from atc_det.formats.digests import Digest, Series, bytes_of, digest_chunks
from atc_det.formats.stored_arrays import Array, Shape
from atc_det.inputs.samples import Feed, SampleReader
from atc_det.inputs.sources import Listing
from atc_det.runtime.errors import AtcError, Code


@dataclass(frozen=True)
class Kind:
    """Samples of one kind can share a batch. `shapes` has -1 on each batch axis, unless the rows cannot be told apart.

    `shared` has the digests of the feeds that have no batch axis.
    """

    shapes: tuple[tuple[str, Shape], ...]
    has_rows: bool
    shared: tuple[Digest, ...] = ()

    def shapes_for(self, rows: int) -> dict[str, Shape]:
        return {name: tuple(rows if size < 0 else size for size in shape) for name, shape in self.shapes}


class DataSet:
    """A sample is a file, or one from each folder, and may hold any number of rows. Of each, three numbers are kept."""

    def __init__(self, listing: Listing, reader: SampleReader, is_batched: bool) -> None:
        self.listing, self.reader, self._is_batched = listing, reader, is_batched
        self.rows, self.kind_of, self._stamps = array("q"), array("q"), array("q")
        self._files, self._open = ExitStack(), (-1, dict[str, Feed]())
        kinds: dict[Kind, int] = {}
        tallies: dict[str, _Tally] = {}
        for index in range(len(listing)):
            self._stamps.append(self._stamp(index))
            with reader.open(listing, index) as feeds:
                for name in feeds.keys() - tallies.keys():
                    tallies[name] = _Tally(reader.axes.get(name))
                rows, kind = self._classify(index, feeds, {name: tallies[name].add(x) for name, x in feeds.items()})
            self.rows.append(rows)
            self.kind_of.append(kinds.setdefault(kind, len(kinds)))
        self.kinds = list(kinds)
        self.digests = {name: tallies[name].digest() for name in reader.names if name in tallies}

    def read(self, index: int, rows: range) -> dict[str, Array]:
        """The sample stays open, so that the next rows of a compressed file are not sought from its start."""
        self._require_unchanged(index)
        if self._open[0] != index:
            self.close()
            self._open = index, self._files.enter_context(self.reader.open(self.listing, index))
        axes = self.reader.axes if self.kinds[self.kind_of[index]].has_rows else {}
        arrays = {
            name: feed.whole() if (axis := axes.get(name)) is None else feed.rows(axis, rows.start, rows.stop)
            for name, feed in self._open[1].items()
        }
        self._require_unchanged(index)
        return arrays

    def close(self) -> None:
        self._files.close()
        self._open = -1, {}

    def _classify(self, index: int, feeds: Mapping[str, Feed], digests: Mapping[str, Digest]) -> tuple[int, Kind]:
        axes = {name: axis for name in feeds if (axis := self.reader.axes.get(name)) is not None}
        counts = {feeds[name].shape[axis : axis + 1] for name, axis in axes.items()}
        if len(counts) == 1 and (count := counts.pop()):
            shapes = tuple(
                (name, tuple(-1 if axis == axes.get(name) else size for axis, size in enumerate(feed.shape)))
                for name, feed in feeds.items()
            )
            return count[0], Kind(shapes, True, tuple(digests[name] for name in feeds if name not in axes))
        if self._is_batched:
            held = ", ".join(f"{name!r} {list(feeds[name].shape)} on axis {axis}" for name, axis in axes.items())
            problem = f"The feeds of {self.listing.label(index)} differ in their rows: {held}"
            raise AtcError(
                Code.BAD_FEED,
                f"{problem if axes else 'No input has a batch axis'}. "
                "Name the axes, as in --batch_axis='x:0;scale:none', or leave out --batch_size.",
            )
        return 1, Kind(tuple((name, feed.shape) for name, feed in feeds.items()), False)

    def _stamp(self, index: int) -> int:
        found = map(stat_of, paths_of(self.listing, index))
        return hash(tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in found if stat))

    def _require_unchanged(self, index: int) -> None:
        if self._stamp(index) != self._stamps[index]:
            raise AtcError(
                Code.CANNOT_READ, f"The feeds in {self.listing.label(index)} changed during the run. Run it again."
            )


def paths_of(listing: Listing, index: int) -> Iterator[Path]:
    return (file.path for file in listing.files(index))


def stat_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


class _Tally:
    """One input's digest over all samples: where it can be, that of the same data in one file."""

    def __init__(self, axis: int | None) -> None:
        self._axis, self._series, self._joined, self._rows = axis, Series(), hashlib.sha256(), 0
        self._first: Digest | None = None
        self._is_constant = self._is_joinable = True

    def add(self, feed: Feed) -> Digest:
        digest = digest_chunks(feed.dtype, feed.shape, self._joining(feed.chunks()))
        first = self._first = self._first or digest
        self._is_constant &= digest == first
        self._is_joinable &= bool(digest.shape) and (digest.type, digest.shape[1:]) == (first.type, first.shape[1:])
        self._rows += sum(digest.shape[:1])
        self._series.add(digest)
        return digest

    def _joining(self, chunks: Iterable[Array]) -> Iterator[Array]:
        for chunk in chunks:
            self._joined.update(bytes_of(chunk))
            yield chunk

    def digest(self) -> Digest:
        assert self._first is not None
        series = self._series.digest()
        if series.shape == (1,) or (self._axis is None and self._is_constant):
            return self._first
        if self._axis == 0 and self._is_joinable:
            return Digest(self._first.type, (self._rows, *self._first.shape[1:]), self._joined.hexdigest())
        return series
