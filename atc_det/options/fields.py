"""Helpers and validators for declaring options as pydantic fields."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BeforeValidator, Field, create_model
from pydantic.fields import FieldInfo


class Group(StrEnum):
    """The headings of the help text and of the reference page."""

    FILES = "Model and output"
    DETERMINISM = "Determinism"
    SHAPES = "Input shapes"
    GRAPH = "Inputs, outputs and passes"
    REPORTS = "Modes and reports"
    NO_EFFECT = "Accepted, with no effect"
    REFUSED = "Refused"


@dataclass(frozen=True)
class HelpInfo:
    """`placeholder` stands for the value in the help text."""

    group: Group
    placeholder: str


def option(group: Group, placeholder: str, text: str, default: Any = None, recorded: bool = False) -> Any:
    """The manifest stores the options that affect the artifact: those of three groups, and any that is `recorded`."""
    recorded = recorded or group in (Group.DETERMINISM, Group.SHAPES, Group.GRAPH)
    field: Any = Field(default, description=text, exclude=not recorded)
    field.metadata.append(HelpInfo(group, placeholder))
    return field


def with_unused_options(no_effect: Iterable[str], refused: Mapping[str, str]) -> Callable[[type[Any]], type[Any]]:
    """Adds to a class the options of ATC whose values are never used. `refused` gives the reason for each."""
    fields: dict[str, Any] = {name: (Any, option(Group.NO_EFFECT, "VALUE", "")) for name in no_effect}
    fields |= {name: (Any, option(Group.REFUSED, "VALUE", reason)) for name, reason in refused.items()}
    return lambda base: create_model(base.__name__, __base__=base, **fields)


def help_info(field: FieldInfo) -> HelpInfo:
    return next(each for each in field.metadata if isinstance(each, HelpInfo))


def choices(field: FieldInfo) -> list[str]:
    kinds = (field.annotation, *get_args(field.annotation))
    return [str(value) for kind in kinds if get_origin(kind) is Literal for value in get_args(kind)]


def as_number(value: Any) -> Any:
    is_digits = isinstance(value, str) and value.isascii() and value.strip().isdigit() and len(value) < 100
    return int(value) if is_digits or isinstance(value, Integral) else value


def _as_path(value: Any) -> Any:
    if isinstance(value, str | os.PathLike) and (not os.fspath(value) or "\0" in str(value)):
        raise ValueError("Give a path.")
    return value


Number = BeforeValidator(as_number)
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Upper = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
UserPath = Annotated[Path, BeforeValidator(_as_path)]
