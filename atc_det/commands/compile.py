"""`atc-det --model ...`. Its options are made from `Options`, which also validates them."""

import inspect
from typing import Annotated

import typer

from atc_det.commands.terminal import printable, say
from atc_det.options import Options, parse_options


def compile_command(**given: str | None) -> None:
    """Compile an ONNX model into an .om artifact. The word `compile` may be left out."""
    options = parse_options(given)
    from atc_det.compiler import compile_with  # After the options, so that a mistake in them is answered at once.

    path = compile_with(options)
    say(f"ATC run success, wrote {printable(str(path))} at level {options.level}.")


compile_command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(f"--{name}", help=field.description, metavar="VALUE")],
        )
        for name, field in Options.model_fields.items()
    ]
)
