"""Turns what a user gave into `Options`, or into a coded error."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from atc_det.options.fields import Group, help_info
from atc_det.options.lists import unquoted
from atc_det.options.semantics import Options
from atc_det.runtime.errors import AtcError, Code

# Scripts pass these empty when a variable is unset, and ATC then takes them as not given.
_MAY_BE_EMPTY = Group.SHAPES, Group.GRAPH, Group.NO_EFFECT, Group.REFUSED


def parse_options(given: Mapping[str, Any]) -> Options:
    """None stands for an option that was not given. Configuration files are read here, once."""
    values = {}
    for name, value in given.items():
        if name not in Options.model_fields:
            raise unknown_option(name, Options.model_fields)
        value = unquoted(value) if isinstance(value, str) else value
        is_empty = isinstance(value, str | list | tuple | dict) and not value
        if value is not None and not (is_empty and help_info(Options.model_fields[name]).group in _MAY_BE_EMPTY):
            values[name] = value
    try:
        return Options.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "missing":
            raise AtcError(Code.MISSING_OPTION, f"--{name} is missing. Add --{name}=FILE.") from None
        advice = fault["msg"].removeprefix("Value error, ").replace("Input should be", "It must be").rstrip(".")
        raise AtcError(Code.BAD_OPTION, f"--{name} cannot be {repr(fault['input'])[:200]}. {advice}.") from None


def nearest_option(name: str, known: Iterable[str]) -> str | None:
    """A misspelling comes first; then an option that ends in the word, as `level` does; then any loose match."""
    name, names = name.lower(), list(known)
    endings = [each for each in names if each.endswith(f"_{name}")]
    close, loose = (difflib.get_close_matches(name, names, n=1, cutoff=cutoff) for cutoff in (0.8, 0.5))
    return next(iter(close or endings or loose), None)


def unknown_option(name: str, known: Iterable[str]) -> AtcError:
    nearest = nearest_option(name, known)
    advice = f"Did you mean --{nearest}?" if nearest else "Run with --help for the options."
    return AtcError(Code.BAD_OPTION, f"There is no option {f'--{name}'!r}. {advice}")
