"""Opens the files of one sample, and matches their arrays to a model's inputs."""

import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from atc_det.formats import conversion, stored_arrays
from atc_det.formats.raw_shapes import raw_shape
from atc_det.formats.stored_arrays import Array, Shape, StoredArray, bad_file
from atc_det.heuristics.input_roles import Role, role_of
from atc_det.inputs.sources import Listing, Notice, SampleFile, input_named
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.system.files import reading

_UNNAMED = re.compile(r"arr_\d+")  # What numpy.savez calls arrays that it is given no names for.


def notices() -> Notice:
    """Logs each message once."""
    return cache(logging.getLogger("atc_det").warning)


def _series(file: SampleFile) -> str:
    return re.sub(r"[0-9]+", "0", (file.called or "").casefold())


@dataclass(frozen=True)
class Feed:
    """A stored array with the type and the shape in which it is fed."""

    stored: StoredArray
    dtype: np.dtype[Any]
    shape: Shape

    def whole(self) -> Array:
        return self._converted(self.stored.whole()).reshape(self.shape)

    def rows(self, axis: int, start: int, stop: int) -> Array:
        if stop - start == self.shape[axis]:
            return self.whole()
        return self._converted(self.stored.rows(axis, start, stop))

    def chunks(self) -> Iterator[Array]:
        return map(self._converted, self.stored.chunks())

    def _converted(self, array: Array) -> Array:
        return conversion.converted(array, self.dtype, self.stored.label)


@dataclass(frozen=True)
class SampleReader:
    """`axes` has the inputs' batch axes, and `raw_shapes` the shapes given for .bin files."""

    inputs: Sequence[ValueInfo]
    axes: Mapping[str, int | None]
    raw_shapes: Mapping[str, Shape] = field(default_factory=dict)
    in_folder: bool = False
    notice: Notice = field(default_factory=notices)
    _sorted_inputs: set[tuple[str, ...]] = field(default_factory=set, init=False)

    @property
    def names(self) -> list[str]:
        return [value.name for value in self.inputs]

    @contextmanager
    def open(self, listing: Listing, index: int) -> Iterator[dict[str, Feed]]:
        with ExitStack() as files:
            stored = self._match(listing, index, files)
            feeds = {value.name: self._feed(stored[value.name], value) for value in self.inputs if value.name in stored}
            yield self._with_batch_axis(feeds)

    def _match(self, listing: Listing, index: int, files: ExitStack) -> dict[str, StoredArray]:
        sources = listing.sample(index)
        for doubt in listing.doubts:
            self.notice(doubt)
        if self.inputs and not sources and not all(value.is_optional for value in self.inputs):
            raise AtcError(Code.MISSING_OPTION, f"--input is missing. Add --input=FILE.npz. {self._expected()}")
        found = [
            (name, content, file) for file in listing.files(index) for name, content in self._contents(file, files)
        ]
        by_file_name = self._by_file_name([(name, file) for name, _, file in found])
        found = [(by_file_name.get(file) if name is None else name, content, file) for name, content, file in found]
        named = [name for name, _, _ in found if name is not None]
        free = [name for name in self.names if name not in named]
        matched = [(free.pop(0) if name is None and free else name, content, file) for name, content, file in found]
        optional = [value.name for value in self.inputs if value.is_optional]
        faults = [f"{name!r} is missing" for name in free if name not in optional]
        faults += [f"{name!r} is not an input" for name in named if name not in self.names]
        faults += [f"{name!r} is given twice" for name in dict.fromkeys(named) if named.count(name) > 1]
        if any(name is None for name, *_ in matched):
            faults.append(f"there are {len(found)} arrays for {len(self.inputs)} inputs")
        if faults:
            paths = ", ".join(repr(str(source.path)) for source in sources[:3]) + " and more" * (len(sources) > 3)
            raise AtcError(Code.BAD_FEED, f"The feeds in {paths} do not fit: {', '.join(faults)}. {self._expected()}")
        unnamed = [(str(new), file) for (old, _, _), (new, _, file) in zip(found, matched, strict=True) if old is None]
        self._notice_alphabetical({name: file.path for name, file in unnamed if file.called and not file.is_listed})
        return {
            str(name): content if isinstance(content, StoredArray) else self._raw(str(name), content, file.path, files)
            for name, content, file in matched
        }

    def _by_file_name(self, arrays: Sequence[tuple[str | None, SampleFile]]) -> dict[SampleFile, str]:
        """The inputs of the files that hold one nameless array and are named after an input that no other claims."""
        free = [name for name in self.names if all(name != given for given, _ in arrays)]
        files = [file for name, file in arrays if name is None]
        wanted = [input_named(file.called, self.names) for file in files]
        claims = {
            file: name for file, name in zip(files, wanted, strict=True) if name in free and wanted.count(name) == 1
        }
        # For the inputs x1 and x2, the files x0 and x1 are numbered, not named.
        series = {_series(file) for file, name in zip(files, wanted, strict=True) if name is None}
        chosen = {file: str(name) for file, name in claims.items() if _series(file) not in series}
        in_order = dict(zip(files, free, strict=False))
        for file, name in claims.items() if len(chosen) < len(files) else ():
            if file.is_listed and in_order.get(file) != name:
                self.notice(
                    f"{file.called!r} is named after the input {name!r}, but has another's place in --input. "
                    f"It is paired by its {'name' if file in chosen else 'place'}. Write NAME=FILE to be sure."
                )
        return chosen

    def _notice_alphabetical(self, paths: Mapping[str, Path]) -> None:
        """Once for a data set, and only where the files of one folder could have gone to other inputs."""
        if (
            len({path.parent for path in paths.values()}) < len({*paths.values()})
            and (*paths,) not in self._sorted_inputs
        ):
            self._sorted_inputs.add((*paths,))
            pairs = ", ".join(f"{str(path)!r} with {name!r}" for name, path in paths.items())
            self.notice(f"Only alphabetical order pairs {pairs}. Name the files after the inputs to be sure.")

    def _expected(self) -> str:
        return f"The model takes {'; '.join(f'{value.name!r} as {value}' for value in self.inputs) or 'nothing'}."

    def _contents(self, source: SampleFile, files: ExitStack) -> list[tuple[str | None, StoredArray | IO[bytes]]]:
        """A .bin stays a file, since its type and shape are those of the input that it falls to."""
        file, label = files.enter_context(reading(source.path, "input file")), repr(str(source.path))
        kind = stored_arrays.kind_of(source.path, file)
        if kind == ".bin":
            return [(source.name, file)]
        if kind == ".npy":
            return [(source.name, stored_arrays.open_npy(label, file, files))]
        if kind == ".pb":
            own_name, array = stored_arrays.open_pb(label, file, files)
            return [(own_name if own_name in self.names and not source.is_listed else source.name, array)]
        arrays = stored_arrays.open_npz(label, file, files)
        if source.name is None:
            return [(None if _UNNAMED.fullmatch(n) and n not in self.names else n, a) for n, a in arrays.items()]
        if source.name not in arrays and len(arrays) != 1:
            raise bad_file(label, f"has no array {source.name!r}, but {list(arrays)}. Save it under that name.")
        return [(source.name, arrays.get(source.name) or next(iter(arrays.values())))]

    def _raw(self, name: str, file: IO[bytes], path: os.PathLike[str], files: ExitStack) -> StoredArray:
        value, axis, label = self.inputs[self.names.index(name)], self.axes.get(name), repr(str(path))
        dtype = conversion.declared_dtype(value)
        if dtype is None:
            raise bad_file(label, f"holds raw elements, which cannot be {value}. Save {name!r} as .npy or .pb.")
        open_axes = [index for index, size in enumerate(value.shape or ()) if not isinstance(size, int)]
        if self.in_folder and len(open_axes) == 2 and axis in open_axes:  # One sample, of a length to be found.
            value = replace(value, shape=[1 if index == axis else size for index, size in enumerate(value.shape or ())])
        shape = raw_shape(label, os.fstat(file.fileno()).st_size, dtype.itemsize, value, self.raw_shapes, axis)
        # Read as numbers, so that a byte that is neither 0 nor 1 is refused.
        return StoredArray(label, file, files, np.dtype(np.uint8) if dtype.kind == "b" else dtype, shape)

    def _feed(self, stored: StoredArray, value: ValueInfo) -> Feed:
        dtype = conversion.fed_dtype(stored, value)
        if changes := conversion.changes(stored, dtype):
            self.notice(f"The feed {value.name!r} is converted {' and '.join(changes)}.")
        if not math.prod(stored.shape) and role_of(value) is not Role.CACHE:
            self.notice(f"{stored.label} is empty, so {value.name!r} gets the shape {list(stored.shape)}. Check it.")
        return Feed(stored, dtype, stored.shape)

    def _with_batch_axis(self, feeds: dict[str, Feed]) -> dict[str, Feed]:
        """Arrays that lack only their batch axis are one row, unless another array has more."""
        grown = {}
        for value in self.inputs:
            axis, feed = self.axes.get(value.name), feeds.get(value.name)
            if axis is None or feed is None or value.shape is None:
                continue
            others = [size for index, size in enumerate(value.shape) if index != axis]
            pairs = zip(others, feed.shape, strict=False)
            if len(others) == len(feed.shape) and all(a == b for a, b in pairs if isinstance(a, int)):
                grown[value.name] = replace(feed, shape=(*feed.shape[:axis], 1, *feed.shape[axis:]))
            elif feed.shape[axis : axis + 1] != (1,):
                return feeds
        for name in () if self.in_folder else grown:
            self.notice(f"The feed {name!r} has no batch axis, so it is taken as one sample.")
        return feeds | grown
