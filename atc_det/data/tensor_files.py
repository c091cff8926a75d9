"""Reads a run's feeds from files and writes its outputs. Nothing is ever unpickled."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.files import reading, replacing
from atc_det.runtime.graph import ValueInfo

_LONGEST_STEM = 120


def read_feeds(path: Path | None, inputs: Sequence[ValueInfo]) -> dict[str, NDArray[Any]]:
    names = [value.name for value in inputs]
    advice = f"Save the feeds with numpy.savez, one array of numbers or text for each of {names}."
    if path is None:
        if inputs:
            raise AtcError(Code.MISSING_OPTION, f"--input is missing. Add --input=FILE.npz. {advice}")
        return {}
    with reading(path, "input file") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                return dict(loaded)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise AtcError(Code.BAD_FEED, f"{str(path)!r} is not a whole .npz of plain arrays. {advice}") from None
    if len(names) != 1:
        raise AtcError(Code.BAD_FEED, f"{str(path)!r} holds one array, and the model has {len(names)} inputs. {advice}")
    return {names[0]: loaded}


def as_arrays(names: Sequence[str], results: Sequence[Any]) -> dict[str, NDArray[Any]]:
    """A sequence gives an array for each item, `name[0]` and so on; an absent optional gives none."""

    def parts(name: str, result: Any) -> Iterator[tuple[str, NDArray[Any]]]:
        if isinstance(result, list | dict):
            for key, item in result.items() if isinstance(result, dict) else enumerate(result):
                yield from parts(f"{name}[{key}]", item)
        elif result is not None:
            array = np.asarray(result)
            yield name, array.astype(str) if array.dtype == object else array

    return dict(part for name, result in zip(names, results, strict=True) for part in parts(name, result))


def digest(array: NDArray[Any]) -> str:
    """The SHA-256 of the elements' bytes in row-major order."""
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()


def write_arrays(arrays: Mapping[str, NDArray[Any]], folder: Path) -> None:
    """No file is replaced until all are written."""
    with ExitStack() as files:
        for stem, array in zip(_file_stems(list(arrays)), arrays.values(), strict=True):
            file = files.enter_context(replacing(folder / f"{stem}.npy"))
            np.save(file, array, allow_pickle=False)
            file.flush()


def _file_stems(names: Sequence[str]) -> Iterator[str]:
    """A name never becomes a path, and no two share a file, even where letter case is ignored."""
    taken: set[str] = set()
    for name in names:
        stem = wanted = re.sub(r"[^\w.-]|^[.-]", "_", name).encode()[:_LONGEST_STEM].decode(errors="ignore")
        copies = 1
        while stem.casefold() in taken:
            copies += 1
            stem = f"{wanted}_{copies}"
        taken.add(stem.casefold())
        yield stem
