"""`atc-det --model ...`. Its options are made from `Options`, which also validates them."""

import inspect
from collections.abc import Collection
from typing import Annotated

import typer
from pydantic.fields import FieldInfo

from atc_det.options import Options, parse_options
from atc_det.options.fields import choices, help_info
from atc_det.options.semantics import COMPILE
from atc_det.terminal import printable, say


def compile_command(**given: str | None) -> None:
    """Compile an ONNX model into an .om artifact. The word `compile` may be left out."""
    options = parse_options(given)
    from atc_det.compiler import compile_with  # After the options, so that a mistake in them is answered at once.

    path = compile_with(options)
    level = f" at level {options.level}" if options.mode == COMPILE else ""
    say(f"ATC run success, wrote {printable(str(path))}{level}.")


def option_parameters(skip: Collection[str] = ()) -> list[inspect.Parameter]:
    """The compile options, as keyword parameters for a command's signature. Each gives a string or None."""
    return [_parameter(name, field) for name, field in Options.model_fields.items() if name not in skip]


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    values = choices(field)
    option = typer.Option(
        f"--{name}",
        help=field.description,
        metavar="|".join(values) or help_info(field).placeholder,
        rich_help_panel=help_info(field).group,
        autocompletion=lambda: values,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )


compile_command.__signature__ = inspect.Signature(option_parameters())  # type: ignore[attr-defined]
