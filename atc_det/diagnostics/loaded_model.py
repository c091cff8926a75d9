"""An artifact that is open for whole runs and for traces, and the feeds that it takes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from atc_det.diagnostics.distances import tensors_of
from atc_det.diagnostics.tracing import Run, Tracer
from atc_det.heuristics import batch_axes
from atc_det.heuristics.input_roles import Role, role_of
from atc_det.heuristics.sample_feeds import sample_feeds
from atc_det.inputs.feeds import read_feeds
from atc_det.runtime import artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.feeds import checked_feeds
from atc_det.runtime.ir.element_types import from_runtime
from atc_det.runtime.session import InferenceSession

Feeds: TypeAlias = dict[str, Any]
# What `--input` takes.
Files: TypeAlias = str | os.PathLike[str] | Sequence[str]
GivenFeeds: TypeAlias = Mapping[str, Any] | Files | None

# Odd sizes, which leave a tail after any vector, and which few other axes have.
ROWS, _TOKENS, _PIXELS = 5, 19, 64
# The bound of integers that index no table that we can see.
_SMALL_INTEGERS = 8
# The inputs that hold a sample's own values. Masks, lengths and positions describe its layout.
SAMPLE_ROLES = Role.DATA, Role.CACHE, Role.SCALES, Role.TOKEN_TYPES
REFUSALS = Code.NODE_FAILED, Code.BAD_FEED


def names_files(given: GivenFeeds) -> TypeGuard[Files]:
    words = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(each, str | os.PathLike) for each in words)


def _count_nans(results: Feeds) -> int:
    return sum(int(np.count_nonzero(x != x)) for x in tensors_of(results))


class LoadedModel:
    def __init__(self, path: Path, threads: int | None, seed: int, overrides: batch_axes.Overrides = None) -> None:
        if isinstance(seed, bool) or not isinstance(seed, int) or not 0 <= seed < 2**32:
            raise AtcError(Code.BAD_OPTION, f"The seed is {seed!r}. Pass a whole number from 0 to {2**32 - 1}.")
        self.path, self.seed, self.overrides = path, seed, dict(overrides or {})
        self.session, self.artifact = InferenceSession(path, threads), artifact.read(path)
        self.inputs = self.session.get_inputs()
        self.output_names = [value.name for value in self.session.get_outputs()]
        self.axes = batch_axes.input_axes(self.session, overrides)

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.artifact)

    def results(self, run: Run, session: InferenceSession | None = None, seed: int | None = None) -> Feeds:
        values = (session or self.session).run(None, run.feeds, seed, sample_ids=run.sample_ids)
        return dict(zip(self.output_names, values, strict=True))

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
                    bits = {value.name: value.value_type.element.bits for value in self.inputs if value.is_integer}
                    usual = {name: 256 if width == 8 else unknown for name, width in bits.items()}
                    bounds = usual | self.tables
                    options: dict[str, Any] = {"seed": self.seed, "axes": self.axes, "bounds": bounds}
                    yield sample_feeds(self.inputs, limits, rows=count, dynamic_size=size, **options), bounds

    @cached_property
    def tables(self) -> dict[str, int]:
        integers = (value.name for value in self.inputs if value.is_integer and role_of(value) in SAMPLE_ROLES)
        with suppress(AtcError):  # A model that cannot be traced can still be checked.
            return {name: rows for name in integers if (rows := self.tracer.table_rows(name))}
        return {}
