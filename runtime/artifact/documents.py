"""Reads an artifact's JSON without trusting it: each value has the type asked for, or the file is refused."""

import json
import reprlib
from typing import Any, TypeVar

T = TypeVar("T")

LARGEST_INTEGER = 2**63 - 1
# Nesting depth of subgraphs. Decoding and running recurse, so this keeps them within Python's stack.
DEEPEST_GRAPH = 64
_KINDS = {dict: "an object", list: "a list", str: "a string", int: "an integer", bool: "true or false"}


class InconsistentError(ValueError):
    """The artifact breaks docs/artifact.md. The reader adds the path and the code."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise InconsistentError(problem)


def wrong(what: str, value: object, wanted: str) -> InconsistentError:
    return InconsistentError(f"{what} is {reprlib.repr(value)}, not {wanted}")


def parse(text: bytes, member: str) -> dict[str, Any]:
    try:
        document = json.loads(text.decode(), object_pairs_hook=_object)
    except RecursionError:
        raise InconsistentError(f"{member} is nested too deeply") from None
    except ValueError as error:
        raise InconsistentError(f"{member} is not valid JSON: {error}") from None
    return typed(document, dict, member)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry = dict(pairs)
    if len(entry) != len(pairs):
        raise ValueError(f"the key {first_repeated([key for key, _ in pairs])!r} is repeated")
    return entry


def first_repeated(names: list[str]) -> str | None:
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


def typed(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind or (kind is str and not _is_text(str(value))):
        raise wrong(what, value, _KINDS[kind])
    return value


def get(entry: Any, key: str, kind: type[T]) -> T:
    if type(entry) is not dict or key not in entry:
        raise wrong("an entry", entry, f"an object with the key {key!r}")
    return typed(entry[key], kind, key)


def names(entry: Any, key: str) -> tuple[str, ...]:
    values = get(entry, key, list)
    try:
        "".join(values).encode()  # Many times faster than checking each string.
    except (TypeError, UnicodeError):
        raise wrong(key, values, "a list of strings") from None
    return tuple(values)


def _is_text(value: str) -> bool:
    """JSON can hold a lone surrogate, which cannot be encoded for a terminal or a file."""
    return value.isascii() or value.encode(errors="replace").decode() == value


def is_size(value: object) -> bool:
    return type(value) is int and 0 <= value <= LARGEST_INTEGER


def sizes(entry: Any, key: str) -> tuple[int, ...]:
    values = get(entry, key, list)
    if not all(map(is_size, values)):
        raise wrong(key, values, "a list of sizes")
    return tuple(values)
