"""Rewrites ATC's spellings into the one that typer parses: a command, then `--name=value`."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from atc_det.options import unknown_option
from atc_det.runtime.errors import AtcError, Code

_OPTION = re.compile(r"--?(?P<name>[A-Za-z][^=]*)(=(?P<value>.*))?", re.DOTALL)
_HELP = ("-h", "--help", "-help")


def normalise(words: Sequence[str], group: Any) -> list[str]:
    if words and words[0] in _HELP:
        return ["--help"]
    command, rest = ("compile", words) if not words or words[0].startswith("-") else (words[0], words[1:])
    if command not in group.commands:
        nearest = difflib.get_close_matches(command, group.commands, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else "To compile a model, use --model=FILE."
        raise AtcError(Code.BAD_OPTION, f"There is no command {command!r}. {advice}")
    options = [option for option in group.commands[command].params if option.param_type_name == "option"]
    return [command, *_options(iter(rest), {option.opts[0].removeprefix("--"): option.is_flag for option in options})]


def _options(words: Iterator[str], is_flag: dict[str, bool]) -> Iterator[str]:
    for word in words:
        match = _OPTION.fullmatch(word)
        if word in _HELP:
            yield "--help"
        elif word == "--":
            yield from (word, *words)
        elif match is None:
            yield word
        else:
            name, value = _full_name(match["name"].replace("-", "_"), is_flag), match["value"]
            if value is None and not is_flag[name]:
                value = next(words, "--")
                if value.startswith("--"):
                    raise AtcError(Code.MISSING_OPTION, f"--{name} has no value. Write --{name}=VALUE.")
            yield f"--{name}" if value is None else f"--{name}={value}"


def _full_name(name: str, known: Collection[str]) -> str:
    matches = [name] if name in known else [option for option in known if option.startswith(name)]
    if not matches:
        raise unknown_option(name, known)
    if len(matches) > 1:
        raise AtcError(Code.BAD_OPTION, f"--{name} could be --{' or --'.join(matches)}. Write it out.")
    return matches[0]
