"""The entry point: one place where every failure becomes a coded message and status 255."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import typer

from atc_det import __version__
from atc_det.commands import completion
from atc_det.commands.arguments import normalise
from atc_det.commands.batch import batch_command
from atc_det.commands.bench import bench_command
from atc_det.commands.compare import compare_command
from atc_det.commands.compile import compile_command
from atc_det.commands.help_text import GroupedCommand, Program
from atc_det.commands.inspect import inspect_command
from atc_det.commands.progress import progress
from atc_det.commands.run import run_command
from atc_det.commands.verify import verify_command
from atc_det.commands.warmup import warmup_command
from atc_det.failures import coded
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.kernels.interface import waiting
from atc_det.terminal import say

FAILED = 255

app = typer.Typer(
    name="atc-det",
    cls=Program,
    help="Compiles ONNX models into artifacts whose outputs keep their bytes, and runs them. "
    "With no command it compiles: atc-det --model x.onnx --deterministic=1 --deterministic_level=2",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("compile", cls=GroupedCommand)(compile_command)
app.command("run", cls=GroupedCommand)(run_command)
app.command("inspect", cls=GroupedCommand)(inspect_command)
app.command("verify", cls=GroupedCommand)(verify_command)
app.command("compare", cls=GroupedCommand)(compare_command)
app.command("batch", cls=GroupedCommand)(batch_command)
app.command("bench", cls=GroupedCommand)(bench_command)
app.command("warmup", cls=GroupedCommand)(warmup_command)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    group = typer.main.get_group(app)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        with waiting.shown_by(progress if sys.stderr.isatty() else None):
            _dispatch(words, group)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe. Silence the flush at exit too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (Exception, KeyboardInterrupt) as error:
        failure = coded(error)
        say(str(failure), file=sys.stderr)
        if not words or words[0] == "compile" or words[0] not in group.commands:
            say(f"ATC run failed, see {failure.code} above.")
        return FAILED
    return 0


def _dispatch(words: list[str], group: Any) -> None:
    first, _, value = (words[0] if words else "").partition("=")
    first = f"--{first.lstrip('-').replace('_', '-')}" if first.startswith("-") else first
    if instruction := os.environ.get(completion.VARIABLE):
        completion.answer(instruction, group)
    elif first == "--version":
        say(f"atc-det {__version__}")
    elif first in completion.SETUP_OPTIONS:
        completion.set_up(first, value or "".join(words[1:2]))
    else:
        try:
            with group.make_context("atc-det", normalise(words, group)) as context:
                group.invoke(context)
        except typer.TyperException as error:
            problem = error.format_message().rstrip(".")
            raise AtcError(Code.BAD_OPTION, f"{problem}. Run with --help for the options.") from None
