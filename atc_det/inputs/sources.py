"""Parses `--input` into files and folders."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from atc_det.runtime.errors import AtcError, Code

Spec: TypeAlias = str | os.PathLike[str] | Sequence["str | os.PathLike[str] | Source"] | None


@dataclass(frozen=True)
class Source:
    """A file or folder, for the input `name`. Without one, its contents or its place in the list decide."""

    path: Path
    name: str | None = None


def parse_sources(spec: Spec, names: Sequence[str]) -> list[Source]:
    sources: list[Source] = []
    for word in [] if spec is None else [spec] if isinstance(spec, str | os.PathLike) else spec:
        if isinstance(word, str):
            sources += _split(word, names)
        else:
            sources.append(word if isinstance(word, Source) else Source(Path(word)))
    return sources


def _split(text: str, names: Sequence[str]) -> list[Source]:
    """A path may hold commas, `=` and spaces, so the longest run of words that names an existing file wins."""
    words, sources = text.split(","), []
    while any(word.strip() for word in words):
        readings = ((end, _existing(",".join(words[:end]), names)) for end in range(len(words), 0, -1))
        end, source = next(((end, source) for end, source in readings if source), (1, None))
        sources.append(source or _missing(words[0].strip(), names))
        words = words[end:]
    if not sources:
        raise AtcError(Code.MISSING_OPTION, "--input is empty. Name a file or a folder.")
    return sources


def _existing(word: str, names: Sequence[str]) -> Source | None:
    for text in word, word.strip():
        named = [(name, text[len(name) + 1 :]) for name in names if text.startswith(f"{name}=")]
        for name, path in (None, text), *named:
            for spelling in path, os.path.expanduser(path):  # noqa: PTH111  # No shell expands ~ after a comma.
                if os.path.lexists(spelling):
                    return Source(Path(spelling), name)
    return None


def _missing(word: str, names: Sequence[str]) -> Source:
    """Opening it will say that it is not there."""
    name, _, path = word.partition("=")
    if not word:
        raise AtcError(Code.BAD_OPTION, "--input has two commas with no file between them. Take one out.")
    return Source(Path(path), name) if path and (name in names or os.path.lexists(path)) else Source(Path(word))
