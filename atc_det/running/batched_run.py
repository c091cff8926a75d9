"""Runs a data set batch by batch. This process reads and writes every file, and workers get only arrays."""

import hashlib
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import count, pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from atc_det.batching.batches import Batch, Batches
from atc_det.batching.data_set import DataSet
from atc_det.batching.joining import cannot_join, joined
from atc_det.batching.journal import Journal
from atc_det.formats.digests import Digest, Series, digest_array, result_digest
from atc_det.formats.stored_arrays import Array, Shape
from atc_det.formats.writers import as_arrays
from atc_det.heuristics.any_shape import run_at_any_shape
from atc_det.heuristics.batch_axes import Axes, take_rows, without_axis
from atc_det.heuristics.probes import Copies, mixed_output, noise_follows_rows
from atc_det.receipts.receipt import Settings
from atc_det.running.output_folder import OutputFolder
from atc_det.runtime.errors import AtcError, Code, SampleIdsError
from atc_det.runtime.session import InferenceSession
from atc_det.workers import Workers
from atc_det.workers.chunking import Task, map_in_bundles

Progress: TypeAlias = Callable[[int, str], AbstractContextManager[Callable[[int], None]]]
# The seed, the stream and the sample ids.
Randomness: TypeAlias = tuple[int | None, int, list[int] | tuple[int, ...] | None]
_NOISE_ADVICE = "Noise needs the batch on axis 0; or run a folder of samples with --batch_axis=none."


def run_batch(session: InferenceSession, feeds: Mapping[str, Array], randomness: Randomness) -> dict[str, Array]:
    return as_arrays([value.name for value in session.get_outputs()], session.run(None, feeds, *randomness))


class BatchedRun:
    def __init__(self, session: InferenceSession, data: DataSet, settings: Settings, artifact: Path | None) -> None:
        """With `artifact`, the session's file, outputs whose batch axis is in doubt are tried past a fixed batch."""
        self._artifact = artifact
        self._session, self._data, self._settings = session, data, settings
        self._batches = Batches(session, data, settings.batch_size)
        self._seen: dict[tuple[object, str], Shape] = {}
        self.rows = sum(data.rows)
        if settings.sample_ids is not None and len(settings.sample_ids) != self.rows:
            raise AtcError(
                Code.BAD_OPTION,
                f"There are {len(settings.sample_ids)} sample_ids for {self.rows} rows. Give one for each, or none.",
            )
        # Sample i has the spans from _bounds[i] up to _bounds[i + 1].
        self._bounds = array("q", [0]) * (len(data.rows) + 1)
        for batch in self._batches:
            for span in batch.spans:
                self._bounds[span.sample + 1] = max(self._bounds[span.sample + 1], span.number + 1)
        self.spans = self._bounds[-1]
        self.output_axes: Axes = {}
        self._ranks: dict[str, int] = {}
        self._probe()

    def compute(self, workers: Workers, journal: Journal, advance: Callable[[int], None]) -> None:
        """Fills the journal. A record is used again only if the very same batch would be fed."""
        session, numbers, reused = workers.share(self._session), count(), 0
        pending: dict[int, tuple[Batch, str]] = {}

        def tasks() -> Iterator[tuple[Task, int]]:
            nonlocal reused
            for batch in self._batches:
                feeds, randomness = self._batches.feeds(batch), self._randomness(batch)
                fed = result_digest({name: digest_array(feed) for name, feed in feeds.items()})
                key = hashlib.sha256(f"{fed} {randomness} {batch}".encode()).hexdigest()
                if all(journal.has(span.number, key) for span in batch.spans):
                    reused += batch.rows
                    advance(batch.rows)
                else:
                    pending[next(numbers)] = batch, key
                    yield (session, feeds, randomness), sum(feed.nbytes for feed in feeds.values())

        for index, outcome in map_in_bundles(workers, run_batch, tasks()):
            batch, key = pending.pop(index)
            if isinstance(outcome, Exception):
                raise self._placed(outcome, batch)
            for span, arrays in zip(batch.spans, self._split(batch, outcome), strict=True):
                journal.add(span.number, key, arrays)
            advance(batch.rows)
        if reused:
            self._data.reader.notice(f"Resumed: {reused} of {self.rows} rows were done by an earlier run.")

    def stage(self, journal: Journal, folder: OutputFolder) -> dict[str, Digest]:
        return {name: self._write_output(name, journal, folder) for name in journal.names()}

    def _write_output(self, name: str, journal: Journal, folder: OutputFolder) -> Digest:
        axis, series, digest = self.output_axes.get(name), Series(), None
        is_folder = bool(self._data.listing.folders)
        whole = joined(journal, name, range(self.spans), axis, folder.scratch) if is_folder else None
        for start, stop in pairwise(self._bounds) if folder.path or not whole else ():
            stream = joined(journal, name, range(start, stop), axis, folder.scratch)
            if stream is None and stop - start > 1:
                raise cannot_join(name, "changes its shape from batch to batch")
            digest = folder.stage(stream)
            series.add(digest or Digest("absent", (), ""))
        return whole.digest() if whole else digest if digest and not is_folder else series.digest()

    def _probe(self) -> None:
        session, settings = self._session, self._settings
        batch = next((b for b in self._batches if b.rows and self._has_rows(b)), None)
        if batch is None or (batch.is_whole and self.spans == 1):
            return
        feeds, axes = self._batches.feeds(batch), dict(self._data.reader.axes)
        is_cut = bool(settings.batch_size and session.level)
        try:
            copies = Copies(session, feeds, axes)
            has_stray_noise = is_cut and session.is_random and not noise_follows_rows(session, feeds, axes)
        except AtcError as error:
            raise self._placed(error, batch) from None
        if has_stray_noise:
            problem = "Axis 0 of a random tensor is not the batch, so --batch_size would change its numbers"
            raise AtcError(Code.BAD_OPTION, f"{problem}. Leave out --batch_size. {_NOISE_ADVICE}")
        if self._artifact and (size := copies.doubtful_size()):
            copies.add(size + 1, run_at_any_shape(session, self._artifact, take_rows(feeds, axes, [0] * (size + 1))))
        self.output_axes = copies.output_axes(settings.batch_axes)
        for name, axis in self.output_axes.items():
            if name not in settings.batch_axes and len(candidates := copies.candidates(name)) > 1:
                self._data.reader.notice(
                    f"Any of the axes {sorted(candidates)} of {name!r} could be its batch axis, and {axis} is taken. "
                    f"To join its results on another, add --batch_axis='{name}:AXIS'."
                )
        self._ranks = {name: copies.rank(name) for name in self.output_axes}
        if session.level == 2 and batch.rows > 1 and not (batch.is_whole and settings.batch_size is None):
            self._look_for_mixing(feeds, axes)

    def _look_for_mixing(self, feeds: Mapping[str, Array], axes: Axes) -> None:
        if name := mixed_output(self._session, feeds, axes, self.output_axes):
            self._data.reader.notice(
                f"A row of {name!r} depends on the other rows of its batch, so the batch size changes it and the "
                "digest. `atc-det verify` names the node that mixes them."
            )

    def _has_rows(self, batch: Batch) -> bool:
        return self._data.kinds[self._data.kind_of[batch.spans[0].sample]].has_rows

    def _randomness(self, batch: Batch) -> Randomness:
        """No two rows of the data set draw the same noise."""
        seed, stream, ids = self._settings.seed, self._settings.stream, self._settings.sample_ids
        positions, first = batch.positions(), batch.spans[0].position
        if self._session.level == 0:  # ONNX Runtime starts afresh from the seed at every call.
            if seed is not None and first:
                seed = int.from_bytes(hashlib.sha256(f"{seed} {first}".encode()).digest()[:4], "big") >> 1
            return seed, stream, ids
        chosen = positions if ids is None else [ids[position] for position in positions]
        return (seed, stream, chosen) if self._has_rows(batch) else (seed, (stream + chosen[0]) % 2**64, None)

    def _split(self, batch: Batch, outputs: dict[str, Array]) -> list[dict[str, Array]]:
        if batch.size == 1:
            outputs = {name: self._unsqueezed(name, output) for name, output in outputs.items()}
        if self._settings.batch_size and batch.rows:
            self._watch_shapes(batch, outputs)
        if batch.is_whole:
            return [outputs]
        parts: list[dict[str, Array]] = [{} for _ in batch.spans]
        for name, output in outputs.items():
            axis, start = self._checked_axis(batch, name, output.shape), 0
            for part, span in zip(parts, batch.spans, strict=True):
                part[name] = output[(slice(None),) * axis + (slice(start, start + len(span.rows)),)]
                start += len(span.rows)
        return parts

    def _unsqueezed(self, name: str, output: Array) -> Array:
        """A Squeeze with no axes drops the batch axis when it has one row."""
        axis = self.output_axes.get(name)
        is_dropped = axis is not None and axis <= output.ndim == self._ranks[name] - 1
        return np.expand_dims(output, axis or 0) if is_dropped else output

    def _checked_axis(self, batch: Batch, name: str, shape: Shape) -> int:
        if (axis := self.output_axes.get(name)) is None:
            raise cannot_join(name, "has no batch axis")
        if shape[axis : axis + 1] != (batch.size,):
            raise cannot_join(name, f"has the shape {list(shape)} for {batch.size} rows, with no batch on axis {axis}")
        return axis

    def _watch_shapes(self, batch: Batch, outputs: dict[str, Array]) -> None:
        """Feeds of one shape may give outputs of several, as where a model pads them to the longest in the batch."""
        kind = self._data.kinds[self._data.kind_of[batch.spans[0].sample]].shapes
        for name, output in outputs.items():
            if (axis := self.output_axes.get(name)) is None:
                continue
            if self._seen.setdefault((kind, name), shape := without_axis(output.shape, axis)) == shape:
                continue
            if not self._data.listing.folders:
                raise cannot_join(name, "changes its shape from batch to batch")
            self._data.reader.notice(
                f"The shape of {name!r} depends on what is in the batch, so the batch size can change it and the "
                "digest. Without --batch_size each sample runs alone."
            )

    def _placed(self, error: Exception, batch: Batch) -> Exception:
        """Says which samples failed."""
        if not isinstance(error, AtcError) or error.code == Code.BAD_OPTION:
            return error
        first, last = batch.spans[0], batch.spans[-1]
        place = self._data.listing.label(first.sample)
        if len(batch.spans) > 1:
            place = f"the batch from {place} to {self._data.listing.label(last.sample)}"
        elif not batch.is_whole:
            place = f"rows {first.rows.start} to {first.rows.stop - 1} of {place}"
        advice = f" {_NOISE_ADVICE}" if isinstance(error, SampleIdsError) else ""
        return AtcError(error.code, f"In {place}: {error.message}{advice}")
