"""Opens the files of one sample, and matches their arrays to a model's inputs."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from atc_det.formats import conversion, stored_arrays
from atc_det.formats.raw_shapes import raw_shape
from atc_det.formats.stored_arrays import Array, Shape, StoredArray, bad_file
from atc_det.heuristics.batch_axes import Axes
from atc_det.heuristics.input_roles import Role, role_of
from atc_det.inputs.listing import Listing
from atc_det.inputs.pairing import SampleFile, notice_alphabetical_order, pair_by_file_name
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.graph import ValueInfo
from atc_det.runtime.system.files import reading

_UNNAMED = re.compile(r"arr_\d+")  # What numpy.savez calls arrays that it is given no names for.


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


class SampleReader:
    """`axes` has the inputs' batch axes, and `raw_shapes` the shapes given for .bin files."""

    def __init__(
        self, listing: Listing, inputs: Sequence[ValueInfo], axes: Axes, raw_shapes: Mapping[str, Shape]
    ) -> None:
        self.listing, self.axes, self._raw_shapes, self._notice = listing, axes, raw_shapes, listing.notice
        self._inputs = {value.name: value for value in inputs}
        self._required = [value.name for value in inputs if not value.is_optional]
        for text in listing.pairing_notices:
            self._notice(text)

    @contextmanager
    def open(self, index: int) -> Iterator[dict[str, Feed]]:
        with ExitStack() as files:
            stored = self._match(index, files)
            feeds = {name: self._feed(stored[name], value) for name, value in self._inputs.items() if name in stored}
            yield self._with_batch_axis(feeds)

    def read(self, index: int) -> dict[str, Array]:
        with self.open(index) as feeds:
            return {name: feed.whole() for name, feed in feeds.items()}

    def _match(self, index: int, files: ExitStack) -> dict[str, StoredArray]:
        """Arrays go to their stated inputs, then to those that their files are named after, and the rest in order."""
        if self._required and not self.listing.sources:
            raise AtcError(Code.MISSING_OPTION, f"--input is missing. Add --input=FILE.npz. {self._expected()}")
        arrays = [(name, file, x) for file in self.listing.files(index) for name, x in self._contents(file, files)]
        stated = [name for name, _, _ in arrays if name is not None]
        unnamed = [file for name, file, _ in arrays if name is None]
        free = [name for name in self._inputs if name not in stated]
        by_name = pair_by_file_name(unnamed, free, self.listing.names, self._notice)
        free = [name for name in free if name not in by_name.values()]
        unnamed = [file for file in unnamed if file not in by_name]
        faults = [f"{name!r} is missing" for name in free[len(unnamed) :] if name in self._required]
        faults += [f"{name!r} is not an input" for name in stated if name not in self._inputs]
        faults += [f"{name!r} is given twice" for name in dict.fromkeys(stated) if stated.count(name) > 1]
        if len(unnamed) > len(free):
            faults.append(f"there are {len(arrays)} arrays for {len(self._inputs)} inputs")
        if faults:
            paths = self.listing.paths(index)
            place = ", ".join(repr(str(path)) for path in paths[:3]) + " and more" * (len(paths) > 3)
            raise AtcError(Code.BAD_FEED, f"The feeds in {place} do not fit: {', '.join(faults)}. {self._expected()}")
        notice_alphabetical_order(zip(free, unnamed, strict=False), self._notice)
        matched = ((name or by_name.get(file) or free.pop(0), file, x) for name, file, x in arrays)
        return {name: x if isinstance(x, StoredArray) else self._raw(name, x, file, files) for name, file, x in matched}

    def _expected(self) -> str:
        inputs = "; ".join(f"{name!r} as {value}" for name, value in self._inputs.items())
        return f"The model takes {inputs or 'nothing'}."

    def _contents(self, source: SampleFile, files: ExitStack) -> list[tuple[str | None, StoredArray | IO[bytes]]]:
        """Each array's stated input, if any. A .bin stays a file until its input gives it a type and a shape."""
        file, label = files.enter_context(reading(source.path, "input file")), repr(str(source.path))
        kind = stored_arrays.kind_of(source.path, file)
        if kind == ".bin":
            return [(source.name, file)]
        if kind == ".npy":
            return [(source.name, stored_arrays.open_npy(label, file, files))]
        if kind == ".pb":
            own_name, array = stored_arrays.open_pb(label, file, files)
            return [(own_name if own_name in self._inputs and not source.is_listed else source.name, array)]
        arrays = stored_arrays.open_npz(label, file, files)
        if source.name is None:
            return [(None if _UNNAMED.fullmatch(n) and n not in self._inputs else n, a) for n, a in arrays.items()]
        if source.name not in arrays and len(arrays) != 1:
            raise bad_file(label, f"has no array {source.name!r}, but {list(arrays)}. Save it under that name.")
        return [(source.name, arrays.get(source.name) or next(iter(arrays.values())))]

    def _raw(self, name: str, file: IO[bytes], source: SampleFile, files: ExitStack) -> StoredArray:
        value, axis, label = self._inputs[name], self.axes.get(name), repr(str(source.path))
        dtype = conversion.declared_dtype(value)
        if dtype is None:
            raise bad_file(label, f"holds raw elements, which cannot be {value}. Save {name!r} as .npy or .pb.")
        dynamic = [index for index, size in enumerate(value.shape or ()) if not isinstance(size, int)]
        if self.listing.folders and len(dynamic) == 2 and axis in dynamic:  # One row, whose length follows.
            value = replace(value, shape=[1 if index == axis else size for index, size in enumerate(value.shape or ())])
        shape = raw_shape(label, os.fstat(file.fileno()).st_size, dtype.itemsize, value, self._raw_shapes, axis)
        # Read as numbers, so that a byte that is neither 0 nor 1 is refused.
        return StoredArray(label, file, files, np.dtype(np.uint8) if dtype.kind == "b" else dtype, shape)

    def _feed(self, stored: StoredArray, value: ValueInfo) -> Feed:
        dtype = conversion.fed_dtype(stored, value)
        if changes := conversion.changes(stored, dtype):
            self._notice(f"The feed {value.name!r} is converted {' and '.join(changes)}.")
        if not math.prod(stored.shape) and role_of(value) is not Role.CACHE:
            self._notice(f"{stored.label} is empty, so {value.name!r} gets the shape {list(stored.shape)}. Check it.")
        return Feed(stored, dtype, stored.shape)

    def _with_batch_axis(self, feeds: dict[str, Feed]) -> dict[str, Feed]:
        """Arrays that lack only their batch axis are one row, unless another array has more."""
        grown = {}
        for value in self._inputs.values():
            axis, feed = self.axes.get(value.name), feeds.get(value.name)
            if axis is None or feed is None or value.shape is None:
                continue
            others = [size for index, size in enumerate(value.shape) if index != axis]
            pairs = zip(others, feed.shape, strict=False)
            if len(others) == len(feed.shape) and all(a == b for a, b in pairs if isinstance(a, int)):
                grown[value.name] = replace(feed, shape=(*feed.shape[:axis], 1, *feed.shape[axis:]))
            elif feed.shape[axis : axis + 1] != (1,):
                return feeds
        for name in () if self.listing.folders else grown:
            self._notice(f"The feed {name!r} has no batch axis, so it is taken as one sample.")
        return feeds | grown
