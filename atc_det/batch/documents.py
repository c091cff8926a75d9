"""Reads a manifest's file, in TOML, YAML or JSON, into plain values."""

import re
import tomllib
from pathlib import Path
from typing import Any

import yaml

from atc_det.config_files import bad_config, read_json, read_text

WHAT = "manifest"
SUFFIXES = ".toml", ".yaml", ".yml", ".json", ".jsonc", ".json5"


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_document(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix.startswith(".json"):
        return read_json(path, WHAT)
    text = read_text(path, WHAT)
    try:
        return tomllib.loads(text, parse_float=str) if suffix == ".toml" else _yaml_document(text)
    except RecursionError:
        raise bad_config(path, WHAT, "is nested too deeply. Check that it is the right file") from None
    except (ValueError, yaml.YAMLError) as error:
        fault = " ".join(str(error).split())
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            fault = f"{error.problem} (at line {error.problem_mark.line + 1}, column {error.problem_mark.column + 1})"
        language = "TOML" if suffix == ".toml" else "YAML"
        raise bad_config(path, WHAT, f"is not valid {language}: {fault[:300]}. {_advice(fault, text)}") from None


def _advice(fault: str, text: str) -> str:
    if re.search("escape|hex", fault):
        return "Write paths with /, or in single quotes"
    if "\xa0" in text:
        return "It has no-break spaces, as text copied from a page does. Replace them with spaces"
    return "Indent with spaces, not tabs" if "'\\t'" in fault else "Correct it there"


def _yaml_document(text: str) -> Any:
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except (LookupError, AttributeError):  # PyYAML's constructors trust their tags.
        raise ValueError("a value does not fit its !!tag") from None
    if len(documents) > 1:
        raise ValueError("a manifest is one document, and --- starts another")
    return documents[0] if documents else None


class _Loader(yaml.SafeLoader):
    """Infers only null and decimal integers. YAML's own rules read `off` as false, `1:3` as 63 and `010` as 8."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let the last of two equal keys win."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node


for _tag, _pattern in ("null", "~|null|Null|NULL|"), ("int", "0|-?[1-9][0-9]*"), ("merge", "<<"):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
