"""Joins the results of batches into whole outputs, in the data set's order and without holding them."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from atc_det.data_sets.journal import Journal
from atc_det.formats.digests import bytes_of
from atc_det.formats.stored_arrays import CHUNK_BYTES, Array, Shape
from atc_det.formats.writers import StreamedArray
from atc_det.heuristics.batch_axes import without_axis
from atc_det.runtime.errors import AtcError, Code


class CannotJoinError(AtcError):
    """The same command would fail again, so its results are not worth keeping."""


def cannot_join(name: str, problem: str) -> AtcError:
    return CannotJoinError(
        Code.BAD_OPTION,
        f"The output {name!r} {problem}, so the results of batches cannot be joined. Leave out --batch_size, "
        "with the samples in a folder to run each alone; or name its axis with --batch_axis; "
        "or compile without it, with --out_nodes.",
    )


def joined(journal: Journal, name: str, spans: range, axis: int | None, scratch: Path | None) -> StreamedArray | None:
    """None if the spans' arrays do not make one. `scratch` is a folder for a temporary file."""
    layouts = journal.layouts(name, spans)
    if (first := next(layouts, None)) is None:
        return None
    dtype, shape = first
    if len(spans) == 1:
        return StreamedArray(dtype, shape, journal.arrays(name, spans))
    if axis is None or axis >= len(shape):
        return None
    rows, count = shape[axis], 1
    for other_dtype, other in layouts:
        if len(other) != len(shape) or without_axis(other, axis) != without_axis(shape, axis):
            return None
        # Text is as wide as its longest item.
        dtype, rows, count = max(dtype, other_dtype, key=lambda each: each.itemsize), rows + other[axis], count + 1
    if count != len(spans):
        return None
    shape = *shape[:axis], rows, *shape[axis + 1 :]
    parts = (part.astype(dtype, copy=False) for part in journal.arrays(name, spans))
    is_in_order = math.prod(shape[:axis]) <= 1
    return StreamedArray(dtype, shape, parts if is_in_order else _interleaved(parts, dtype, shape, axis, scratch))


def _interleaved(
    parts: Iterable[Array], dtype: np.dtype[Any], shape: Shape, axis: int, scratch: Path | None
) -> Iterator[Array]:
    runs, row_bytes, done = math.prod(shape[:axis]), math.prod(shape[axis + 1 :]) * dtype.itemsize, 0
    with tempfile.TemporaryFile(dir=scratch) as file:
        for part in parts:
            for index, run in enumerate(part.reshape(runs, part.size // runs)):
                file.seek((index * shape[axis] + done) * row_bytes)
                file.write(bytes_of(run))
            done += part.shape[axis]
        file.seek(0)
        while chunk := file.read(max(1, CHUNK_BYTES // dtype.itemsize) * dtype.itemsize):
            yield np.frombuffer(chunk, dtype)
