"""An artifact under test, with the batch that its checks start from."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from atc_det.checking import mates
from atc_det.checking.alignment import Alignment, Layouts, Window
from atc_det.checking.distances import fingerprint, tensors_of
from atc_det.checking.tracing import Run, Tracer
from atc_det.heuristics import batch_axes
from atc_det.heuristics.input_roles import Role, role_of
from atc_det.heuristics.probes import Copies, noise_follows_rows
from atc_det.heuristics.sample_feeds import sample_feeds
from atc_det.inputs.feeds import read_feeds, read_first_batch
from atc_det.runtime import artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.feeds import checked_feeds
from atc_det.runtime.ir.element_types import from_runtime
from atc_det.runtime.ir.graph import SAMPLE_IDS
from atc_det.runtime.session import InferenceSession

Feeds: TypeAlias = dict[str, Any]
# What `--input` takes.
Files: TypeAlias = str | os.PathLike[str] | Sequence[str]
GivenFeeds: TypeAlias = Mapping[str, Any] | Files | None

# Odd sizes, which leave a tail after any vector, and which few other axes have.
ROWS, _TOKENS, _PIXELS = 5, 19, 64
# The bound of integers that index no table that we can see.
_SMALL_INTEGERS = 8
_GATHERED_ROWS = 8
REFUSALS = Code.NODE_FAILED, Code.BAD_FEED


def names_files(given: GivenFeeds) -> TypeGuard[Files]:
    words = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(each, str | os.PathLike) for each in words)


def _count_nans(results: Feeds) -> int:
    return sum(int(np.count_nonzero(x != x)) for x in tensors_of(results))


class Subject:
    def __init__(self, path: Path, threads: int | None, seed: int, overrides: batch_axes.Overrides = None) -> None:
        if isinstance(seed, bool) or not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise AtcError(Code.BAD_OPTION, f"The seed is {seed!r}. Pass a whole number from 0 to {2**32 - 1}.")
        self.path, self.seed, self.overrides = path, seed, dict(overrides or {})
        self.session, self.artifact = InferenceSession(path, threads), artifact.read(path)
        self.inputs = self.session.get_inputs()
        self.output_names = [value.name for value in self.session.get_outputs()]
        self.axes = batch_axes.input_axes(self.session, overrides)
        self._takes_sample_ids = any(value.name == SAMPLE_IDS for value in self.artifact.graph.inputs)

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.artifact)

    def results(self, run: Run, session: InferenceSession | None = None, seed: int | None = None) -> Feeds:
        values = (session or self.session).run(None, run.feeds, seed, sample_ids=run.sample_ids)
        return dict(zip(self.output_names, values, strict=True))

    def first_accepted(self, runs: Sequence[Run]) -> tuple[Run, Feeds]:
        """The first run that the model does not refuse, and its results."""
        for run in runs[:-1]:
            try:
                return run, self.results(run)
            except AtcError as error:
                if error.code not in REFUSALS:
                    raise
        return runs[-1], self.results(runs[-1])

    def is_from_data(self, output: str) -> bool:
        with suppress(AtcError):  # A model that cannot be traced can still be checked.
            return output in self.tracer.from_data
        return True

    def fits(self, feeds: Feeds) -> bool:
        return batch_axes.fits(self.session, feeds)

    def read(self, given: GivenFeeds) -> Feeds:
        feeds: Any = read_feeds(given, self.inputs) if names_files(given) else given
        checked = checked_feeds(self.artifact.graph, feeds)
        return {name: from_runtime(x) if isinstance(x, np.ndarray) else x for name, x in checked.items()}

    def generate(self, rows: int = ROWS) -> tuple[Feeds, Feeds]:
        """The first feeds that the model takes, and its results. A graph may need sizes that it does not declare."""
        failure: AtcError | None = None
        tried: set[str] = set()
        for feeds, bounds in self._attempts(rows):
            if (key := repr(([feed.shape for feed in feeds.values()], bounds))) not in tried:
                tried.add(key)
                try:
                    return self._with_fewer_nans(self.read(feeds), self.results(Run(feeds)))
                except AtcError as error:
                    if error.code not in REFUSALS:
                        raise
                    failure = failure or error
        assert failure is not None
        problem = failure.message.rsplit(". ", 1)[0]
        raise AtcError(failure.code, f"The model does not run on generated inputs. {problem}. Add --input=FILE.npz.")

    def _with_fewer_nans(self, feeds: Feeds, results: Feeds) -> tuple[Feeds, Feeds]:
        """A logarithm or a root needs positive inputs."""
        if count := _count_nans(results):
            floats = (name for name, x in feeds.items() if isinstance(x, np.ndarray) and x.dtype.kind not in "biuOUT")
            positive = feeds | {name: np.asarray(abs(feeds[name])) for name in floats}
            with suppress(AtcError):
                if _count_nans(others := self.results(Run(positive))) < count:
                    return positive, others
        return feeds, results

    def _attempts(self, rows: int) -> Iterator[tuple[Feeds, dict[str, int]]]:
        is_image = any(len(v.shape or ()) > 3 and role_of(v) is Role.DATA for v in self.inputs)
        limits = self.session.shape_limits
        for count in rows, 1:
            for size in (_PIXELS, 224, 8) if is_image else (_TOKENS, 64, 8, 512, 16000):
                for unknown in _SMALL_INTEGERS, 2:
                    usual = {v.name: 256 if "int8" in v.type else unknown for v in self.inputs if "int" in v.type}
                    bounds = usual | self.tables
                    options: dict[str, Any] = {"seed": self.seed, "axes": self.axes, "bounds": bounds}
                    yield sample_feeds(self.inputs, limits, rows=count, open_size=size, **options), bounds

    @cached_property
    def tables(self) -> dict[str, int]:
        integers = (value.name for value in self.inputs if "int" in value.type and role_of(value) in mates.VARIED)
        with suppress(AtcError):  # A model that cannot be traced can still be checked.
            return {name: rows for name in integers if (rows := self.tracer.table_rows(name))}
        return {}

    def start_from(self, given: GivenFeeds) -> None:
        """Settles `base`, the batch that checks start from, and `expected`, its results."""
        self.is_generated = given is None
        if given is None:
            feeds, self.expected = self.generate()
        else:
            if names_files(given):
                given = read_first_batch(given, self.session, self.axes, _GATHERED_ROWS)
            feeds = self.read(given)
            self.expected = self.results(Run(feeds))
        self.given_rows = self.rows = self._settle_axes(feeds)
        has_ids = self.rows and self._takes_sample_ids and noise_follows_rows(self.session, feeds, self.axes)
        self.base = Run(feeds, list(range(self.rows)) if has_ids else None)
        if given is not None and self.rows and (self.rows < 3 or not self.varying_inputs):
            self._add_mates(self.rows if self.rows < 3 and self.varying_inputs else 1)
        self.output_axes = Copies(self.session, self.base.feeds, self.axes).output_axes(self.overrides)
        for name, axis in self.output_axes.items():
            shape = getattr(self.expected[name], "shape", ())
            if axis is not None and name in self.overrides and shape[axis : axis + 1] != (self.rows,):
                problem = f"{name!r} has the shape {list(shape)} for {self.rows} rows"
                raise AtcError(Code.BAD_OPTION, f"--batch_axis names axis {axis}, but {problem}. Choose another.")

    def _settle_axes(self, feeds: Feeds) -> int:
        rows = batch_axes.count_rows(feeds, self.axes) or 0
        for name, axis in self.axes.items():
            if axis is not None and (shape := np.shape(feeds[name]))[axis : axis + 1] != (rows,):
                if name in self.overrides:
                    problem = f"{name!r} has the shape {list(shape)} in a batch of {rows}"
                    raise AtcError(Code.BAD_OPTION, f"--batch_axis names axis {axis}, but {problem}. Choose another.")
                self.axes[name] = None
        return rows

    def _add_mates(self, kept: int) -> None:
        """The first `kept` rows stay. Any others are copies of those."""
        for size in (size for size in (ROWS, *self.sizes()) if size > kept):
            copies = self.take([row % kept for row in range(size)])
            for whole, _ in self.among_mates(copies, range(kept)):
                batched = ((value, axis) for value in self.inputs if (axis := self.axes[value.name]) is not None)
                padded = {v.name: mates.shortened(whole[v.name], role_of(v), axis, kept) for v, axis in batched}
                for feeds in whole | padded, whole:
                    with suppress(AtcError):
                        run = Run(feeds, copies.sample_ids and list(range(size)))
                        self.expected, self.base, self.rows, self.given_rows = self.results(run), run, size, kept
                        return

    @property
    def varying_inputs(self) -> set[str]:
        """Those whose rows are not all equal."""
        feeds, copies = self.base.feeds, self.take([0] * self.rows).feeds
        return {name for name in feeds if fingerprint(feeds[name]) != fingerprint(copies[name])}

    @cached_property
    def rigid_input(self) -> str | None:
        """A data input that is the same in every row, and for which the model refuses made-up values."""
        varying = self.varying_inputs
        for name in (v.name for v in self.inputs if role_of(v) is Role.DATA and v.name not in varying):
            try:
                if self.axes[name] is not None:
                    other = self.among_mates(self.base, [0])[0].feeds[name]
                    self.results(self.base._replace(feeds=self.base.feeds | {name: other}))
            except AtcError:
                return name
        return None

    def sizes(self) -> list[int]:
        """Batch sizes that the artifact takes: small ones, and those at its limits."""
        limits, sizes = self.session.shape_limits, {1, 2, 3, self.rows}
        for name, axis in self.axes.items():
            if axis is not None:
                sizes.update(profile[name][axis] for profile in limits.profiles if name in profile)
                sizes.update(limits.ranges[name][axis][:1] if name in limits.ranges else ())
        return [size for size in sorted(sizes) if size and self.fits(self.take([0] * size).feeds)]

    def take(self, rows: Sequence[int], run: Run | None = None) -> Run:
        """Each sample keeps its id, and so its noise."""
        feeds, ids = run or self.base
        return Run(batch_axes.take_rows(feeds, self.axes, rows), ids and [ids[row] for row in rows])

    @cached_property
    def fewest_rows(self) -> int:
        for size in (size for size in self.sizes() if size < self.rows):
            with suppress(AtcError):
                self.results(self.take([0] * size))
                return size
        return self.rows

    def alone(self, row: int, run: Run | None = None) -> Run:
        """Where the batch cannot be 1, the sample's mates are copies of it."""
        return self.take([row] * self.fewest_rows, run) if self.rows else run or self.base

    @cached_property
    def row_layouts(self) -> Layouts:
        """Of the outputs whose sizes are fixed or multiples of the batch size, unlike a list of detections."""
        layouts, irregular = Layouts(), set[str]()
        for row in 0, self.rows - 1:
            alignment = Alignment(Window((self.fewest_rows, self.rows), (0, row), 1))
            for name, result in self.results(self.alone(row)).items():
                own, all_rows = list(tensors_of(result)), list(tensors_of(self.expected[name]))
                pairs = list(zip(own, all_rows, strict=False))
                layouts.update({(name, index): alignment.layouts(*pair) for index, pair in enumerate(pairs)})
                if len(own) != len(all_rows) or any(
                    a.ndim == b.ndim and not alignment.is_certain(a, b) for a, b in pairs
                ):
                    irregular.add(name)
        return {key: found for key, found in layouts.items() if key[0] not in irregular}

    def among_mates(self, run: Run, kept: Sequence[int], factor: int = 1) -> list[Run]:
        """The other rows get other data of the same kind, whose floats are about `factor` times as large.

        Each further run keeps more of the given values, for a model that takes only some strings or integers.
        """
        random, made = np.random.RandomState([self.seed, *kept]), {}
        for value in self.inputs:
            axis, feed, role = self.axes[value.name], run.feeds[value.name], role_of(value)
            if axis is not None and role in mates.VARIED and feed.size:
                own = factor if role is Role.DATA and feed.ndim > 1 else 1  # A row's one number may be a size.
                made[value.name] = other = mates.like(feed, self.tables.get(value.name), own, random)
                np.moveaxis(other, axis, 0)[list(kept)] = np.moveaxis(feed, axis, 0)[list(kept)]
        choices = (tuple(name for name in made if made[name].dtype.kind not in kinds) for kinds in mates.KEPT_KINDS)
        return [Run(run.feeds | {n: made[n] for n in names}, run.sample_ids) for names in dict.fromkeys(choices)]
