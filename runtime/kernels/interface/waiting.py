"""Waiting for kernels to be compiled."""

import atexit
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TypeAlias

from atc_det.runtime.system.float_environment import default_float_environment

# Takes the number of steps and a title, and yields a function that advances by so many steps.
Progress: TypeAlias = Callable[[int, str], AbstractContextManager[Callable[[int], None]]]

_THREAD_NAME = "atc-det compiler"
_TITLE = "Compiling kernels for this processor"
_POLL_SECONDS = 0.1
_patience = 3.0  # Seconds of compiling that pass without a word.
_progress_bar: Progress | None = None


@contextmanager
def shown_by(progress_bar: Progress | None) -> Iterator[None]:
    """Meanwhile, waiting shows this bar in place of the notice."""
    global _progress_bar
    before, _progress_bar = _progress_bar, progress_bar
    try:
        yield
    finally:
        _progress_bar = before


def wait_for_compiler(
    compile_kernels: Callable[[threading.Event], None], total: int, finished: Callable[[], int], advice: str
) -> None:
    """Compiles on another thread, since inside Numba Ctrl-C would be lost, or do lasting damage.

    `compile_kernels` takes an event that is set when nobody waits any more.
    """
    done, abandoned, errors = threading.Event(), threading.Event(), list[BaseException]()

    def work() -> None:
        try:
            with default_float_environment():
                compile_kernels(abandoned)
        except BaseException as error:
            errors.append(error)
        done.set()

    try:
        with (_progress_bar or partial(_notice, advice))(total, _TITLE) as advance:
            try:
                threading.Thread(target=work, name=_THREAD_NAME, daemon=True).start()
            except RuntimeError:  # No more threads are allowed.
                work()
            shown = 0
            while not done.wait(_POLL_SECONDS):
                advance((count := finished()) - shown)
                shown = count
            advance(total - shown)
    finally:
        abandoned.set()
    if errors:
        raise errors[0]


@contextmanager
def _notice(advice: str, total: int, title: str) -> Iterator[Callable[[int], None]]:
    """Logged once, when the waiting has become noticeable."""
    last = time.monotonic()

    def advance(steps: int) -> None:
        global _patience
        nonlocal last
        waited, last = (now := time.monotonic()) - last, now
        if 0 < _patience <= waited:
            logging.getLogger("atc_det").warning("%s. %s", title, advice)
        _patience -= waited

    yield advance


@atexit.register
def _keep_compiler_out_of_llvm() -> None:
    """Exiting destroys LLVM's globals, which would crash a thread that is still using them."""
    if any(thread.name == _THREAD_NAME for thread in threading.enumerate()):
        sys.modules["llvmlite.binding"].ffi.lib._lock.__enter__()
