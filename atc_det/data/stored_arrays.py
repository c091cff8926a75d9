"""Arrays in .npy, .npz, .bin and .pb files, read a part at a time. Nothing is ever unpickled.

Nothing is mapped either: a mapped page that has been read counts as the process's memory.
"""

import io
import math
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from atc_det.runtime.errors import AtcError, Code

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

CHUNK_BYTES = 1 << 18
# Rows that lie scattered over a file cost a read for each run of bytes, so many are fetched at once.
_WINDOW_BYTES = 1 << 22
_PLAIN_ARRAYS = "Save plain arrays of numbers or text with numpy.save or numpy.savez."


def bad_file(label: str, problem: str) -> AtcError:
    return AtcError(Code.BAD_FEED, f"{label} {problem}")


@contextmanager
def _decoding(label: str) -> Iterator[None]:
    try:
        yield
    except (AtcError, MemoryError):
        raise
    except OSError as error:
        raise AtcError(Code.CANNOT_READ, f"Cannot read {label}: {error.strerror or error}. Check it.") from None
    except Exception as error:  # ZIP's codecs, NumPy's header parser and protobuf share no base class.
        raise bad_file(label, f"is truncated or damaged ({str(error)[:200]}). Save or copy it again.") from None


class StoredArray:
    """The elements start where `file` stands. `label` names them in messages, and `files` closes what is opened."""

    def __init__(
        self, label: str, file: IO[bytes], files: ExitStack, dtype: np.dtype[Any], shape: Shape, fortran: bool = False
    ) -> None:
        self.label, self.dtype, self.shape, self.fortran = label, dtype, shape, fortran
        self._file, self._files, self._start = file, files, file.tell()
        self._window: tuple[int, range, Array] | None = None

    def whole(self) -> Array:
        return self._elements(0, math.prod(self.shape)).reshape(self.shape, order="F" if self.fortran else "C")

    def rows(self, axis: int, start: int, stop: int) -> Array:
        count = self.shape[axis]
        if stop - start == count:
            return self.whole()
        if math.prod(self.shape[axis + 1 :] if self.fortran else self.shape[:axis]) == 1:
            return self._gather(axis, start, stop)
        if not (self._window and self._window[0] == axis and start in self._window[1] and stop - 1 in self._window[1]):
            row_bytes = max(1, math.prod(self.shape) // count * self.dtype.itemsize)
            end, self._window = min(count, max(stop, start + _WINDOW_BYTES // row_bytes)), None
            self._unpack()
            self._window = axis, range(start, end), self._gather(axis, start, end)
        _, held, window = self._window
        return window[(slice(None),) * axis + (slice(start - held.start, stop - held.start),)].copy()

    def chunks(self) -> Iterator[Array]:
        """All the elements, in row-major order."""
        size, step = math.prod(self.shape), max(1, CHUNK_BYTES // max(1, self.dtype.itemsize))
        if not self.fortran or len(self.shape) < 2 or not size:
            return (self._elements(start, min(step, size - start)) for start in range(0, size, step))
        count = self.shape[0]
        step = max(1, step // (size // count))
        return (self.rows(0, start, min(start + step, count)) for start in range(0, count, step))

    def _gather(self, axis: int, start: int, stop: int) -> Array:
        before, count, after = math.prod(self.shape[:axis]), self.shape[axis], math.prod(self.shape[axis + 1 :])
        runs, width = (after, before) if self.fortran else (before, after)
        gathered = np.empty((runs, (stop - start) * width), self.dtype)
        with _decoding(self.label):
            for index, run in enumerate(gathered):
                self._fill(run, (index * count + start) * width)
        shape = *self.shape[:axis], stop - start, *self.shape[axis + 1 :]
        return gathered.reshape(-1).reshape(shape, order="F" if self.fortran else "C")

    def _elements(self, start: int, count: int) -> Array:
        with _decoding(self.label):
            self._fill(elements := np.empty(count, self.dtype), start)
        return elements

    def _fill(self, elements: Array, start: int) -> None:
        self._file.seek(self._start + start * self.dtype.itemsize)
        room = elements.view(np.uint8).data
        while room:
            if not (chunk := self._file.read(min(len(room), CHUNK_BYTES))):
                raise EOFError("it ends early")
            room[: len(chunk)] = chunk
            room = room[len(chunk) :]

    def _unpack(self) -> None:
        """An archive's member can go back only by starting again."""
        if isinstance(self._file, zipfile.ZipExtFile):
            with _decoding(self.label):
                copy = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self._file.seek(0)
                shutil.copyfileobj(self._file, copy)
            self._file = copy


def kind_of(path: Path, file: IO[bytes]) -> str:
    """One of ".npy", ".npz", ".bin" and ".pb". Raw bytes can start with anything, so there the suffix decides."""
    start, suffix, label = file.read(len(npy.MAGIC_PREFIX)), path.suffix.lower(), repr(str(path))
    file.seek(0)
    if start == npy.MAGIC_PREFIX:
        return ".npy"
    if suffix in (".bin", ".pb"):
        return suffix
    if start.startswith(b"PK"):
        return ".npz"
    if start.startswith(b"\x80"):
        raise bad_file(label, f"is a pickle, which could run code and is never loaded. {_PLAIN_ARRAYS}")
    if not start:
        raise bad_file(label, "is empty. Save or copy it again.")
    raise bad_file(label, f"is not a NumPy file, and is not named .bin (raw elements) or .pb (ONNX). {_PLAIN_ARRAYS}")


def open_npy(label: str, file: IO[bytes], files: ExitStack, size: int | None = None) -> StoredArray:
    with _decoding(label):
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise bad_file(label, f"holds pickled Python objects, which are never loaded. {_PLAIN_ARRAYS}")
    if min(shape, default=0) < 0 or dtype.shape or not dtype.itemsize:
        raise bad_file(label, f"is damaged: its header says {dtype} {list(shape)}. Save it again.")
    present = (os.fstat(file.fileno()).st_size if size is None else size) - file.tell()
    if present != (needed := math.prod(shape) * dtype.itemsize):
        fault = "is truncated" if present < needed else "holds more than one array"
        raise bad_file(
            label, f"{fault}: {dtype} {list(shape)} takes {needed} bytes, and it has {present}. Save it again."
        )
    return StoredArray(label, file, files, dtype, shape, fortran)


def open_npz(label: str, file: IO[bytes], files: ExitStack) -> dict[str, StoredArray]:
    with _decoding(label):
        archive = files.enter_context(zipfile.ZipFile(file))
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if strangers := [name for name, info in members.items() if name == info.filename]:
            raise bad_file(label, f"is a ZIP archive with {strangers[0]!r} in it, not an .npz. {_PLAIN_ARRAYS}")
        return {
            name: open_npy(f"{name!r} in {label}", files.enter_context(archive.open(info)), files, info.file_size)
            for name, info in members.items()
        }


def open_pb(label: str, file: IO[bytes], files: ExitStack) -> tuple[str, StoredArray]:
    """The tensor's own name, and its elements. Protobuf can only be parsed whole."""
    import onnx

    try:
        tensor = onnx.load_tensor_from_string(file.read())
        if tensor.data_location == tensor.EXTERNAL:
            raise bad_file(label, "keeps its elements in another file. Save the tensor with its data inside.")
        array = onnx.numpy_helper.to_array(tensor)
    except (AtcError, MemoryError, OSError):
        raise
    except Exception as error:
        raise bad_file(label, f"is not a whole ONNX TensorProto ({str(error)[:200]}). Save it again.") from None
    array = array.astype(str) if array.dtype.kind in "OT" else array
    return tensor.name, StoredArray(label, io.BytesIO(array.tobytes()), files, array.dtype, array.shape)
