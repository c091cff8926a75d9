"""The properties that `verify` tries. This file imports nothing heavy, so that options can be checked against it."""

from collections.abc import Iterable
from typing import NamedTuple

from atc_det.runtime.errors import AtcError, Code


class Property(NamedTuple):
    """`promise` is the name that `inspect` gives it, and `level` the lowest that makes it."""

    promise: str
    level: int


PROPERTIES = {
    "repeats": Property("threads", 1),
    "process": Property("threads", 1),
    "threads": Property("threads", 1),
    "concurrent_calls": Property("threads", 1),
    "row_position": Property("batch", 2),
    "batch_size": Property("batch", 2),
    "batch_mates": Property("batch", 2),
    "right_padding": Property("padding", 2),
    "left_padding": Property("padding", 2),
    "cached_decoding": Property("padding", 2),
    "processor": Property("processor", 2),
}


def chosen(checks: str | Iterable[str] | None, skip: str | Iterable[str] | None) -> set[str]:
    wanted = (set(PROPERTIES) if checks is None else _names("checks", checks)) - _names("skip", skip or ())
    if not wanted:
        raise AtcError(Code.BAD_OPTION, f"No check is left to try. Choose from {', '.join(PROPERTIES)}.")
    return wanted


def _names(option: str, given: str | Iterable[str]) -> set[str]:
    words = given.replace(";", ",").split(",") if isinstance(given, str) else given
    names = {str(word).strip().replace("-", "_") for word in words} - {""}
    if unknown := sorted(names - PROPERTIES.keys()):
        raise AtcError(Code.BAD_OPTION, f"--{option} names {unknown[0]!r}. Choose from {', '.join(PROPERTIES)}.")
    return names
