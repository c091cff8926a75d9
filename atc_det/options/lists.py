"""Lists of names, and of names with types: `a;b` and `node:0:FP16;b:INT8`."""

from collections.abc import Mapping
from typing import Any

_CLOSING_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
# From ATC's type names to ONNX's.
OUTPUT_TYPES = {"FP32": "FLOAT", "FP16": "FLOAT16", "UINT8": "UINT8", "INT8": "INT8"}


def unquoted(text: str) -> str:
    """Strips the quotes that a script leaves around a value when it does not go through a shell."""
    bare = text.strip()
    if len(bare) > 1 and _CLOSING_QUOTES.get(bare[0]) == bare[-1] and bare[0] not in bare[1:-1]:
        return unquoted(bare[1:-1])
    return text


def unbracketed(text: str) -> str:
    """Strips one pair of brackets around the whole."""
    text = text.strip()
    is_enclosed = text.startswith("[") and text.endswith("]") and text.find("]", 1, -1) >= text.find("[", 1)
    return text[1:-1].strip() if is_enclosed else text


def entries(value: Any) -> list[str]:
    """Splits a string at its semicolons, or takes a list of strings. Drops quotes, brackets and empty entries."""
    parts = unbracketed(value.strip().rstrip(";")).split(";") if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise ValueError("Give a string, or a list of strings")
    return [entry for part in parts if (entry := unbracketed(unquoted(part)))]


def _name(text: str) -> str:
    node, colon, index = text.rpartition(":")
    return f"{node.strip()}:{index.strip()}" if colon and index.strip().isdigit() else text.strip()


def parse_names(value: Any) -> tuple[str, ...]:
    names = tuple(map(_name, entries(value)))
    if not names:
        raise ValueError("Give names, as in a;b")
    return names


def parse_output_types(value: Any) -> dict[str, str]:
    """The empty name stands for every output."""
    pairs = value.items() if isinstance(value, Mapping) else (entry.rpartition(":")[::2] for entry in entries(value))
    types: dict[str, str] = {}
    for name, written in pairs:
        kind = str(written).strip().upper()
        if kind not in OUTPUT_TYPES:
            raise ValueError(f"Give one of {', '.join(OUTPUT_TYPES)}, alone or as in node:0:FP16;other:0:FP32")
        if types.setdefault(_name(str(name)), kind) != kind:
            raise ValueError("Give each output one type")
    return types


def format_output_types(types: Mapping[str, str]) -> str:
    return ";".join(f"{name}:{kind}" if name else kind for name, kind in sorted(types.items()))
