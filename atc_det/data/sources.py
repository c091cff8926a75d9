"""What `--input` names: files and folders, and the order of the samples in them."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from atc_det.runtime.errors import AtcError, Code

Spec: TypeAlias = str | os.PathLike[str] | Sequence["str | os.PathLike[str] | Source"] | None
Notice: TypeAlias = Callable[[str], None]

_SUFFIXES = ".npz", ".npy", ".bin", ".pb"
_ONNX_INPUT, _ONNX_SET = re.compile(r"input_\d+\.pb"), re.compile(r"test_data_set_\d+")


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
    """A path may hold commas, `=` and spaces, so what exists decides, and the longest reading comes first."""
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


@dataclass(frozen=True)
class SampleFile:
    """`name` is the input that it must go to. `called` is the file's or folder's name, which may be an input's."""

    path: Path
    name: str | None
    called: str | None
    # Whether the user gave its place among the files, or else ONNX's numbering or alphabetical order did.
    is_listed: bool = False


class Listing:
    """The samples that some sources hold. A file beside folders is part of every sample.

    Without `by_name`, as in the first receipts, only exact names inside a folder choose an input.
    """

    def __init__(self, sources: Sequence[Source], names: Sequence[str], notice: Notice, by_name: bool = True) -> None:
        self.names, self._by_name = names, by_name
        self.doubts: list[str] = []  # Notices for whoever reads the samples.
        is_sole = by_name and len(sources) == 1
        self.sources = sources = [part for source in sources for part in _by_input(source, names, is_sole)]
        self._entries = {source: _samples_in(source, names, notice, is_sole) for source in sources}
        self.folders = [source.path for source in sources if self._entries[source]]
        self._leading, *others = [self._entries[source] for source in sources if self._entries[source]] or [[""]]
        for folder, entries in zip(self.folders[1:], others, strict=True):
            self._check_pairing(folder, entries)

    def __len__(self) -> int:
        return len(self._leading)

    def name(self, index: int) -> str:
        return _stem(self._leading[index])

    def label(self, index: int) -> str:
        """Names a sample in messages."""
        paths = [self.folders[0] / self._leading[index]] if self.folders else [source.path for source in self.sources]
        return repr(str(paths[0])) if paths else "the run"

    def sample(self, index: int) -> list[Source]:
        return [
            Source(source.path / entries[index], source.name) if (entries := self._entries[source]) else source
            for source in self.sources
        ]

    def files(self, index: int) -> list[SampleFile]:
        """A sample's folder has ONNX's `input_K.pb`, or a file for each input."""
        found = []
        for listed, source in zip(self.sources, self.sample(index), strict=True):
            is_file = listed is source and not is_folder(source.path)
            called = listed.name or (_stem(listed.path.name) if is_file else listed.path.name)
            if not is_folder(source.path):
                found.append(SampleFile(source.path, source.name, called, is_listed=True))
                continue
            entries = _entries(source.path)
            if protos := [entry for entry in entries if _ONNX_INPUT.fullmatch(entry)]:
                found += [
                    SampleFile(source.path / entry, source.name, called if len(protos) == 1 else None)
                    for entry in protos
                ]
                continue
            files = [entry for entry in entries if _is_array_file(entry)]
            for entry in files:
                stem = _stem(entry)
                is_only = len(files) == 1 and (listed.name or not input_named(stem, self.names))
                found.append(
                    SampleFile(source.path / entry, stem if stem in self.names else None, called if is_only else stem)
                )
        return found if self._by_name else [replace(file, called=None) for file in found]

    def _check_pairing(self, folder: Path, entries: Sequence[str]) -> None:
        both = f"The folders {str(self.folders[0])!r} and {str(folder)!r}"
        if len(entries) != len(self):
            raise AtcError(Code.BAD_FEED, f"{both} hold {len(self)} and {len(entries)} samples. Give each as many.")
        stems = set(map(_stem, entries))
        for ours, theirs in zip(self._leading, entries, strict=True):
            if _stem(ours) != _stem(theirs) and _stem(ours) in stems:
                raise AtcError(
                    Code.BAD_FEED, f"{both} would pair {ours!r} with {theirs!r}. Give them the same samples."
                )
        if pair := next(((a, b) for a, b in zip(self._leading, entries, strict=True) if _stem(a) != _stem(b)), None):
            self.doubts.append(
                f"{both} name their samples differently, so only alphabetical order pairs them, "
                f"as {pair[0]!r} with {pair[1]!r}. Give them the same names to be sure."
            )


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  # Unlike Path's, it never raises.


def input_named(called: str | None, names: Sequence[str]) -> str | None:
    """The input of exactly that name, or else the only one that has it in another letter case."""
    if called is None or called in names:
        return called
    matches = [name for name in names if _folded(name) == _folded(called)]
    return matches[0] if len(matches) == 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _inputs_named(entries: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """The entries by input, if each is named after one of its own."""
    found = {name: entry for entry in entries if (name := input_named(_stem(entry), names))}
    return found if len(found) == len(entries) else {}


def _by_input(source: Source, names: Sequence[str], is_sole: bool) -> list[Source]:
    """A folder that holds just folders named after the inputs stands for those."""
    if source.name is not None or not names or not is_folder(source.path):
        return [source]
    entries = [entry for entry in _entries(source.path) if entry.endswith("/") or _is_array_file(entry)]
    folders = _inputs_named(entries, names) if all(entry.endswith("/") for entry in entries) else {}
    is_exact = set(entries) == {f"{name}/" for name in names}
    # For the inputs A and B, the folders a/ and b/ may also be two samples that each hold A.npy and B.npy.
    if is_exact or (
        is_sole
        and len(folders) >= min(2, len(names))
        and not any(
            _is_one_sample(Source(source.path / entry), _entries(source.path / entry), names, True) for entry in entries
        )
    ):
        return [Source(source.path / folders[name], name) for name in names if name in folders]
    return [source]


def _is_one_sample(source: Source, entries: Sequence[str], names: Sequence[str], is_sole: bool) -> bool:
    files = [entry for entry in entries if _is_array_file(entry)]
    protos = sum(bool(_ONNX_INPUT.fullmatch(entry)) for entry in files)
    if 0 < protos <= len(names) or (protos and "output_0.pb" in files):
        return True
    is_exact = bool(files) and sorted(map(_stem, files)) == sorted(names)
    # An .npz can hold a whole sample, whatever it is called.
    is_named = len(_inputs_named(files, names)) > 1 and not all(entry.lower().endswith(".npz") for entry in files)
    return source.name is None and (is_exact or (is_sole and is_named))


def _samples_in(source: Source, names: Sequence[str], notice: Notice, is_sole: bool) -> list[str]:
    """Nothing for a file, or for a folder that is itself one sample."""
    if not is_folder(source.path):
        return []
    entries = _entries(source.path)
    folders = [entry for entry in entries if entry.endswith("/")]
    files = [entry for entry in entries if _is_array_file(entry)]
    if onnx_sets := [entry for entry in folders if _ONNX_SET.fullmatch(entry[:-1])]:
        return onnx_sets
    if _is_one_sample(source, entries, names, is_sole):
        return []
    samples = files or folders
    if not samples:
        raise AtcError(Code.BAD_FEED, f"The folder {str(source.path)!r} has no {', '.join(_SUFFIXES)} files. Check it.")
    if len(suffixes := {Path(entry).suffix.lower() for entry in files}) > 1:
        raise AtcError(
            Code.BAD_FEED,
            f"The folder {str(source.path)!r} mixes {' and '.join(sorted(suffixes))} files. Keep one kind.",
        )
    if others := [entry for entry in entries if files and not _is_array_file(entry)]:
        notice(f"Left out what is no sample in {str(source.path)!r}: {others[0]!r}{' and more' * (len(others) > 1)}.")
    return samples


def _entries(folder: Path) -> list[str]:
    """In order, with a slash after each folder, and without what operating systems leave lying about."""
    try:
        with os.scandir(folder) as found:
            entries = [entry.name + "/" * entry.is_dir() for entry in found]
    except OSError as error:
        raise AtcError(
            Code.CANNOT_READ, f"Cannot read the folder {str(folder)!r}: {error.strerror}. Check it."
        ) from None
    litter = "__MACOSX/", "Thumbs.db", "desktop.ini", "lost+found/"
    return sorted((entry for entry in entries if entry[0] != "." and entry not in litter), key=_order)


def _order(entry: str) -> str:
    """By code point, with numbers by their value. Some file systems store accents apart from their letters."""
    name = unicodedata.normalize("NFC", _stem(entry))
    by_value = re.sub(r"0*([0-9]+)", lambda number: f"0{chr(len(number[1]))}{number[1]}", name)
    return f"{by_value}\0{name}\0{entry}"


def _is_array_file(entry: str) -> bool:
    return entry.lower().endswith(_SUFFIXES)


def _stem(entry: str) -> str:
    return entry[:-1] if entry.endswith("/") else entry.rpartition(".")[0] or entry
