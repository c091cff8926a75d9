"""The layouts that a manifest may have: defaults, and models in a list or by name."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from atc_det.batch.discovery import is_onnx
from atc_det.batch.documents import WHAT, read_document
from atc_det.batch.settings import Settings, manifest_error, path_text, resolved_path, settings_of
from atc_det.config_files import bad_config
from atc_det.runtime.errors import AtcError

_COMMENT_KEYS = "comment", "description", "notes", "note", "version"
_MODELS = "models", "model", "jobs", "job"
_DEFAULTS = "defaults", "default", "options", "common"
_FOLDER = "output_dir", "output_folder", "out_dir", "outdir"
_OUTPUT = "output", "output_path", "out", "dst"
_SOURCE = "model", "path", "file", "source", "input", "onnx", "folder", "glob", "model_path", "onnx_path", "src"


@dataclass(frozen=True)
class Entry:
    """A file, a folder or a pattern. A faulty entry has an `error`, and fails by itself."""

    source: Path
    output: str = ""
    settings: Settings = field(default_factory=dict)
    error: AtcError | None = None


@dataclass(frozen=True)
class Manifest:
    output: Path | None
    processes: int | None
    defaults: Settings
    entries: list[Entry]


def read_manifest(path: Path, output: Path | None = None) -> Manifest:
    """`output` is the command line's folder, which wins over the manifest's."""
    document, folder = read_document(path), path.parent
    try:
        top = document if isinstance(document, dict) else {"models": document if isinstance(document, list) else []}
        sections = {name: table for name, table in top.items() if _is_section(name, table)}
        values = _normalised_table({name: value for name, value in top.items() if name not in sections})
        # In TOML, whatever follows [defaults] falls into it, the list of models too.
        values = _flattened(_flattened(values, *_DEFAULTS), "options")
        processes = values.pop("jobs") if type(values.get("jobs")) is int else None
        listed = [*_listed(_pop_one_of(values, *_MODELS)), *sections.items()]
        _pop_one_of(values, "name")
        if (written := _pop_one_of(values, *_OUTPUT, *_FOLDER)) is not None:
            output = output or folder / path_text("output", written)
        defaults = settings_of(values, folder, ("models", "defaults"))
    except AtcError as error:
        raise AtcError(error.code, f"In the {WHAT} {str(path)!r}: {error.message}") from None
    if not listed:
        raise bad_config(path, WHAT, "lists no models. List their files under the key 'models'")
    entries = [_entry(path, number, name, entry, bool(output)) for number, (name, entry) in enumerate(listed, 1)]
    return Manifest(output, processes, defaults, entries)


def _has_source_key(table: Any) -> bool:
    return isinstance(table, dict) and any(
        _normalised_key(key) in _SOURCE and isinstance(value, str) for key, value in table.items()
    )


def _is_section(name: object, table: Any) -> bool:
    """A model's table at the top level, as under `[encoder]`."""
    is_reserved = _normalised_key(name) in (*_MODELS, *_DEFAULTS, "input_shape", "input_shape_range", "output_type")
    is_hidden = str(name).startswith(("_", "."))
    return is_onnx(Path(str(name))) or (_has_source_key(table) and not is_reserved and not is_hidden)


def _listed(models: Any) -> Iterator[tuple[Any, Any]]:
    """Each model's name, if it has one, and its entry."""
    if isinstance(models, dict):
        others = [value for key, value in models.items() if _normalised_key(key) not in (*_SOURCE, "options")]
        has_other_models = any(_has_source_key(value) or is_onnx(Path(str(value))) for value in others)
        yield from [(None, models)] if _has_source_key(models) and not has_other_models else models.items()
        return
    for entry in models if isinstance(models, list) else filter(None, [models]):
        is_named = isinstance(entry, dict) and len(entry) == 1 and _is_section(*next(iter(entry.items())))
        yield next(iter(entry.items())) if is_named else (None, entry)


def _entry(manifest: Path, number: int, name: Any, written: Any, has_output_folder: bool) -> Entry:
    source = manifest
    try:
        values = _normalised_table(written) if isinstance(written, dict) else {"model": written}
        if (model := _pop_one_of(values, *_SOURCE)) is None:
            model, name = name, None
        if model is not None:
            source = resolved_path("model", model, manifest.parent)
        values = _flattened(values, "options")
        outputs = (_pop_one_of(values, *_OUTPUT), _pop_one_of(values, "name"), name)
        output = next((path_text("output", each) for each in outputs if each not in (None, "")), "")
        if (below := _pop_one_of(values, *_FOLDER)) is not None:
            output = f"{path_text('output', below)}/{output}" if not Path(output).is_absolute() else output
        settings = settings_of(values, manifest.parent, ("path", "name", "options"))
        if model is None:
            raise manifest_error("No file is named. Add the key 'model'.")
        if has_output_folder and ".." in Path(output).parts and not Path(output).is_absolute():
            raise manifest_error(
                f"The output {output!r} leaves the output folder. If that is meant, give an absolute path."
            )
        return Entry(source, output, settings)
    except AtcError as error:
        return Entry(source, error=AtcError(error.code, f"In entry {number} of {manifest.name!r}: {error.message}"))


def _normalised_key(written: object) -> str:
    return re.sub(r"[-\s]+", "_", str(written).strip().lstrip("-")).lower()


def _normalised_table(table: Mapping[Any, Any]) -> dict[str, Any]:
    """Normalises the keys. Leaves out comments, and the keys under which YAML files keep their anchors."""
    values = {}
    for written, value in table.items():
        key = _normalised_key(written)
        if key in values:
            raise manifest_error(f"The key {key!r} is given twice, once as {written!r}. Keep one.")
        if key not in _COMMENT_KEYS and not key.startswith(("_", ".", "$", "x_", "#", "//")):
            values[key] = value
    return values


def _pop_one_of(values: dict[str, Any], *synonyms: str) -> Any:
    """Removes and returns the value that has one of these keys, or None."""
    given = [key for key in synonyms if key in values]
    if len(given) > 1:
        raise manifest_error(f"The keys {given[0]!r} and {given[1]!r} mean the same. Keep one.")
    return values.pop(given[0]) if given else None


def _flattened(values: dict[str, Any], *synonyms: str) -> dict[str, Any]:
    """The keys of a table such as `options` count as if they stood beside it."""
    outer = dict(values)
    inner = _pop_one_of(outer, *synonyms) or {}
    if not isinstance(inner, dict):
        raise manifest_error(f"The key {synonyms[0]!r} holds {inner!r:.60}. Give it a table of options.")
    inner = _normalised_table(inner)
    if twice := sorted(outer.keys() & inner.keys()):
        raise manifest_error(f"The key {twice[0]!r} is given both in {synonyms[0]!r} and beside it. Keep one.")
    return outer | inner
