"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from atc_det.runtime.system.machine import startable_threads
from atc_det.terminal import printable

if TYPE_CHECKING:
    from rich.console import Console


@contextmanager
def progress(total: int | None, description: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. Nothing is shown unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    has_thread = startable_threads(2) > 1
    with Progress(*columns, console=_console(), transient=True, redirect_stdout=False, auto_refresh=has_thread) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda steps: bar.advance(task, steps)


@cache
def _console() -> "Console":
    """Bars on one console are drawn one below the other, as when a data set's first batch needs kernels."""
    from rich.console import Console

    return Console(stderr=True)
