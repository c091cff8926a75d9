"""Runs an artifact on files: one batch in memory, or a data set of any size."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from atc_det import __version__
from atc_det.batching.data_set import DataSet
from atc_det.batching.journal import Journal
from atc_det.formats.digests import Digest, digest_array
from atc_det.formats.raw_shapes import parse_shapes
from atc_det.formats.stored_arrays import Array
from atc_det.formats.writers import checked_format
from atc_det.heuristics.batch_axes import accepted_sizes, declared_axes, fits, input_axes, parse_batch_axes
from atc_det.inputs.samples import SampleReader, notices
from atc_det.inputs.sources import Listing, Spec, parse_sources
from atc_det.receipts.receipt import REVISION, Receipt, Settings, write_receipt
from atc_det.running.batched_run import BatchedRun, Progress, run_batch
from atc_det.running.output_folder import OutputFolder
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.session import InferenceSession, check_randomness
from atc_det.runtime.system.machine import usable_processors
from atc_det.workers import JOBS_UNUSED, open_workers

PathLike: TypeAlias = str | os.PathLike[str]
_MOST_ROWS = 2**31


def _no_progress(total: int, description: str) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda steps: None)


@dataclass(frozen=True)
class Logistics:
    """Where the work is done and where it goes, none of which shapes the result."""

    output: Path | None = None
    outfmt: str = "NPY"
    receipt: Path | None = None
    jobs: int = 0
    scheduler: str | None = None
    progress: Progress = _no_progress


def run_files(
    artifact: PathLike,
    input: Spec = None,
    output: PathLike | None = None,
    *,
    outfmt: str = "NPY",
    input_shape: str | None = None,
    batch_size: int | None = None,
    batch_axis: str | None = None,
    jobs: int = 0,
    scheduler: str | None = None,
    threads: int | None = None,
    receipt: PathLike | None = None,
    seed: int | None = None,
    stream: int = 0,
    sample_ids: Sequence[int] | None = None,
    progress: Progress = _no_progress,
) -> Receipt:
    """Does what `atc-det run` does with the options of the same names. The result's `digest` stands for all outputs."""
    if batch_size is not None and not (isinstance(batch_size, Integral) and 0 < batch_size < _MOST_ROWS):
        raise AtcError(Code.BAD_OPTION, f"--batch_size cannot be {batch_size!r}. Give a whole number from 1 up.")
    if jobs and scheduler is not None:
        notices()(JOBS_UNUSED)
    overrides, shapes, outfmt = parse_batch_axes(batch_axis), parse_shapes(input_shape), checked_format(outfmt)
    session = InferenceSession(artifact, _threads(jobs, scheduler) if threads is None else threads)
    check_randomness(session.level, seed, stream, sample_ids)
    names = [value.name for value in session.get_inputs()]
    if unknown := [name for name in shapes if name not in names]:
        raise AtcError(Code.UNKNOWN_NAME, f"--input_shape names {unknown[0]!r}. Choose from {names}.")
    if outfmt == "BIN" and any(value.value_type.element.kind == "string" for value in session.get_outputs()):
        raise AtcError(Code.BAD_OPTION, "An output is text, which has no raw form. Use --outfmt=NPY or TXT.")
    axes = {name: axis for name, axis in overrides.items() if name} | input_axes(session, overrides)
    seed = session.seed if seed is None else int(seed)
    ids = None if sample_ids is None else tuple(map(int, sample_ids))
    settings = Settings(
        (seed or 0) if session.level else seed, int(stream), ids, batch_size and int(batch_size), axes, shapes
    )
    output, receipt = (None if path is None else Path(path) for path in (output, receipt))
    logistics = Logistics(output, outfmt, receipt, jobs, scheduler, progress)
    return Run(session, Path(artifact), input, settings, logistics).perform()


def _threads(jobs: int, scheduler: str | None) -> int | None:
    """Local workers share the processors. A Dask worker already runs a task on each of its own threads."""
    return 1 if scheduler is not None else max(1, usable_processors() // jobs) if jobs > 0 else None


class Run:
    def __init__(
        self,
        session: InferenceSession,
        artifact: Path,
        spec: Spec,
        settings: Settings,
        logistics: Logistics,
        revision: int = REVISION,
    ) -> None:
        self._session, self._settings, self._logistics = session, settings, logistics
        self._artifact, self._revision = artifact, revision
        inputs, self.notice = session.get_inputs(), notices()
        names = [value.name for value in inputs]
        self._listing = Listing(parse_sources(spec, names), names, self.notice, by_name=revision > 1)
        axes = {name: settings.batch_axes.get(name, axis) for name, axis in declared_axes(inputs).items()}
        self._reader = SampleReader(inputs, axes, settings.input_shapes, bool(self._listing.folders), self.notice)
        self._folder = OutputFolder(logistics.output, logistics.outfmt, artifact, self._listing, logistics.receipt)
        self._folder.check([value.name for value in session.get_outputs()])
        self.inputs: dict[str, Digest] = {}

    def perform(self) -> Receipt:
        return self._in_batches() if self._listing.folders or self._settings.batch_size else self._at_once()

    def receipt(self, outputs: dict[str, Digest]) -> Receipt:
        session, sources = self._session, tuple(self._listing.sources)
        artifact = session.sha256, session.level, session.numerics
        return Receipt(
            f"atc-det {__version__}", *artifact, self._settings, sources, self.inputs, outputs, self._revision
        )

    def _at_once(self) -> Receipt:
        session, settings, logistics = self._session, self._settings, self._logistics
        with self._reader.open(self._listing, 0) as opened:
            feeds = {name: feed.whole() for name, feed in opened.items()}
        self.inputs = {name: digest_array(feed) for name, feed in feeds.items()}
        with open_workers(min(logistics.jobs, 1), logistics.scheduler) as workers:
            if logistics.jobs or logistics.scheduler:
                self.notice("The data is one batch, which one worker runs. Add --batch_size to share it out.")
            task = workers.share(session), feeds, (settings.seed, settings.stream, settings.sample_ids)
            ((_, outcome),) = workers.map(run_batch, [task])
        if isinstance(outcome, AtcError) and (outcome.code == Code.OUT_OF_MEMORY or self._has_refused_rows(feeds)):
            raise AtcError(outcome.code, f"{outcome.message} To run the rows in batches, add --batch_size.")
        if isinstance(outcome, Exception):
            raise outcome
        with self._folder.exclusively():
            return self._finish(self._folder.write_arrays(outcome))

    def _has_refused_rows(self, feeds: dict[str, Array]) -> bool:
        return not fits(self._session, feeds) and bool(accepted_sizes(self._session, feeds, {**self._reader.axes}, [1]))

    def _in_batches(self) -> Receipt:
        session, logistics = self._session, self._logistics
        with closing(DataSet(self._listing, self._reader, bool(self._settings.batch_size))) as data:
            self.inputs = data.digests
            run = BatchedRun(session, data, self._settings, self._artifact if self._revision > 1 else None)
            self._settings = replace(self._settings, batch_axes=run.output_axes | self._settings.batch_axes)
            if session.level < 2 and self._settings.batch_size:
                self.notice(
                    f"At level {session.level} the batch size can change the bytes, and so the digest. "
                    "At level 2 it cannot."
                )
            key = f"{__version__} {session.sha256} {self._settings} {logistics.outfmt}"
            with self._folder.unfinished(hashlib.sha256(key.encode()).hexdigest()) as file:
                journal = Journal(file, run.spans)
                with (
                    open_workers(logistics.jobs, logistics.scheduler) as workers,
                    logistics.progress(run.rows, "Running") as advance,
                ):
                    run.compute(workers, journal, advance)
                digests = run.stage(journal, self._folder)
                with self._folder.exclusively():
                    self._folder.publish(list(digests))
                    return self._finish(digests)

    def _finish(self, outputs: dict[str, Digest]) -> Receipt:
        receipt = self.receipt(outputs)
        if self._logistics.receipt:
            if receipt.settings.seed is None and self._session.is_random:
                self.notice("Level 0 drew a seed of its own, so the receipt's outputs will not come again. Add --seed.")
            write_receipt(receipt, self._logistics.receipt)
        return receipt
