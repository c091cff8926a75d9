"""Decides which input each array of a sample goes to. docs/running.md gives the rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from atc_det.logs import Notices


@dataclass(frozen=True)
class SampleFile:
    """`name` is the input stated for it. `hint` is the file's or folder's own name, which may be an input's."""

    path: Path
    name: str | None
    hint: str | None
    is_listed: bool = False  # Whether its position comes from --input, and not from sorting a folder.


def input_named(hint: str | None, names: Sequence[str]) -> str | None:
    """The input of exactly that name, or else the only one that has it in another letter case."""
    if hint is None or hint in names:
        return hint
    matches = [name for name in names if _folded(name) == _folded(hint)]
    return matches[0] if len(matches) == 1 else None


def pair_by_file_name(
    files: Sequence[SampleFile], free: Sequence[str], names: Sequence[str], notice: Notices
) -> dict[SampleFile, str]:
    """`files` has an entry for each array with no stated input, and `free` the inputs that are left for them."""
    wanted = [(file, input_named(file.hint, names)) for file in files]
    counts = Counter(name for _, name in wanted)
    candidates = {file: name for file, name in wanted if name and name in free and counts[name] == 1}
    # For the inputs x1 and x2, the files x0 and x1 are numbered, not named.
    numbered = {_without_numbers(file) for file, name in wanted if name is None}
    paired = {file: name for file, name in candidates.items() if _without_numbers(file) not in numbered}
    by_position = dict(zip(files, free, strict=False))
    for file, name in candidates.items():
        if len(paired) < len(files) and file.is_listed and by_position.get(file) != name:
            notice(
                f"{file.hint!r} is named after the input {name!r}, but has another's place in --input. "
                f"It is paired by its {'name' if file in paired else 'place'}. Write NAME=FILE to be sure."
            )
    return paired


def notice_alphabetical_order(by_position: Iterable[tuple[str, SampleFile]], notice: Notices) -> None:
    """Only where the files of one folder could have gone to other inputs, and once for a data set."""
    paths = {name: file.path for name, file in by_position if file.hint and not file.is_listed}
    if len({path.parent for path in paths.values()}) < len({*paths.values()}):
        pairs = ", ".join(f"{str(path)!r} with {name!r}" for name, path in paths.items())
        notice(f"Only alphabetical order pairs {pairs}. Name the files after the inputs to be sure.", topic=(*paths,))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _without_numbers(file: SampleFile) -> str:
    return re.sub(r"[0-9]+", "0", (file.hint or "").casefold())
