"""Finds models in folders and by patterns. Names that begin with a dot are skipped, as a shell does."""

import fnmatch
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from atc_det.runtime.system.files import is_folder, real_path

_WILDCARD = re.compile(r"[*?]|\[.+\]")


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def is_pattern(path: Path) -> bool:
    return not os.path.lexists(path) and bool(_WILDCARD.search(str(path)))


def models_in(path: Path) -> Iterator[Path]:
    """A folder that cannot be listed counts as a model, so that it shows as a failure. So does a broken link."""
    if not is_folder(path):
        yield from filter(is_onnx, [path])
        return
    for folder in _folders(path):
        if not os.access(folder, os.R_OK | os.X_OK):
            yield folder
        yield from (child for child in _children(folder) if is_onnx(child) and not is_folder(child))


def literal_prefix(pattern: Path) -> Path:
    """The folder before the first wildcard. A folder with brackets in its name is no wildcard."""
    return list(takewhile(lambda path: not is_pattern(path), reversed(pattern.parents)))[-1]


def matches(pattern: Path) -> list[Path]:
    """Like `glob.glob`, whose `**` would go round a loop of links."""
    found = [root := literal_prefix(pattern)]
    for part in pattern.relative_to(root).parts:
        if part == "**":
            found = [folder for path in found for folder in _folders(path)]
        elif not _WILDCARD.search(part):
            found = [path / part for path in found if os.path.lexists(path / part)]
        else:
            found = [child for path in found for child in _children(path) if fnmatch.fnmatch(child.name, part)]
    return found


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    except OSError:
        return []


def _folders(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The folder and all below it. Follows a symbolic link unless it leads to an ancestor."""
    target = real_path(folder)
    if is_folder(folder) and not any(path.is_relative_to(target) for path in above):
        yield folder
        for child in filter(is_folder, _children(folder)):
            yield from _folders(child, (*above, target))
