"""Reads `--fusion_switch_file`: ATC's JSON, or its older `Name:off` lines."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from atc_det.config_files import bad_config, read_json, read_text
from atc_det.passes.options.request import FUSIONS, SWITCHABLE
from atc_det.runtime.errors import AtcError

_WHAT = "--fusion_switch_file"
_EXAMPLES = '{"Switch": {"GraphFusion": {"ALL": "off"}}}, or lines such as fuse_attention:off'
_STATES = {"on": True, "off": False, "true": True, "false": False}
_LINE = re.compile(r"""["']?(?P<name>[^:="']+?)["']?\s*[:=]\s*["']?(?P<state>\w+)["']?\s*[,;]?""")


class Switches(NamedTuple):
    off: tuple[str, ...] = ()
    foreign: tuple[str, ...] = ()


def read_switches(path: Path) -> Switches:
    """A pass's own switch wins over ALL, wherever it stands."""
    lines = [re.split("#|//", line)[0].strip() for line in read_text(path, _WHAT).split("\n")]
    is_json = any("{" in line for line in lines)
    is_on, foreign = {}, []
    for name, state in _from_json(read_json(path, _WHAT), path) if is_json else _from_lines(lines, path):
        if (spelled := str(state).strip().lower()) not in _STATES:
            raise _syntax_error(path, f"{name!r} is neither on nor off")
        if (key := name.strip().lower().replace("-", "_")) in ("all", *SWITCHABLE):
            is_on[key] = _STATES[spelled]
        else:
            foreign.append(name)
    defaults = dict.fromkeys(SWITCHABLE, True) | dict.fromkeys(FUSIONS, is_on.get("all", True))
    off = (name for name, default in defaults.items() if not is_on.get(name, default))
    return Switches(tuple(off), tuple(dict.fromkeys(foreign)))


def _from_lines(lines: list[str], path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, 1):
        if match := _LINE.fullmatch(line):
            yield match["name"], match["state"]
        elif line:
            raise _syntax_error(path, f"line {number} is not a name and a state")


def _from_json(document: Any, path: Path) -> Iterator[tuple[str, Any]]:
    def members(value: Any, *allowed: str) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, dict):
            raise _syntax_error(path, f"{value!r:.60} stands where an object must")
        for key, member in value.items():
            if allowed and key.strip().lower() not in map(str.lower, allowed):
                raise _syntax_error(path, f"{key!r:.60} stands where {' or '.join(allowed)} must")
            yield key.strip(), member

    for _, sections in members(document, "Switch"):
        for section, switches in members(sections, "GraphFusion", "UBFusion"):
            for name, state in members(switches):
                is_ub_fusion_default = (section.lower(), name.lower()) == ("ubfusion", "all")
                yield f"{section}.{name}" if is_ub_fusion_default else name, state


def _syntax_error(path: Path, problem: str) -> AtcError:
    return bad_config(path, _WHAT, f"cannot be used: {problem}. Write {_EXAMPLES}")
