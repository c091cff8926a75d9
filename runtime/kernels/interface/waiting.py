"""Waiting for a kernel to be compiled, by this process or by another."""

import atexit
import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import llvmlite.binding as llvm

from atc_det.runtime.system.float_environment import default_float_environment

# Longer than a kernel takes. The process that holds a lock for longer may have been stopped.
LONGEST_WAIT = 30.0
_THREAD_NAME = "atc-det compiler"
_patience = 3.0  # Seconds of compiling that pass without a word.


def wait_for_compiler(compile_kernel: Callable[[], None], notice: str) -> None:
    """Compiles on another thread, which Ctrl-C leaves to finish: inside Numba it would be lost, or do lasting damage.

    The notice is logged once, when the waiting has become noticeable.
    """
    global _patience
    done, start = Future[None](), time.monotonic()

    def work() -> None:
        try:
            with default_float_environment():
                compile_kernel()
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    try:
        threading.Thread(target=work, name=_THREAD_NAME, daemon=True).start()
    except RuntimeError:  # No more threads are allowed.
        work()
    if wait([done], _patience).not_done and _patience > 0:
        _patience = 0
        logging.getLogger("atc_det").warning("%s", notice)
    done.result()
    if _patience > 0:
        _patience = max(_patience - (time.monotonic() - start), 1e-3)


@atexit.register
def _keep_compiler_out_of_llvm() -> None:
    """Exiting destroys LLVM's globals, which would crash a thread that is still using them."""
    if any(thread.name == _THREAD_NAME for thread in threading.enumerate()):
        llvm.ffi.lib._lock.__enter__()


@contextmanager
def taking_turns(lock: Path) -> Iterator[None]:
    """Lets one process compile what several need. That only saves work, so without the lock it goes ahead."""
    with ExitStack() as held:
        with suppress(OSError):
            lock.parent.mkdir(parents=True, exist_ok=True)
            file, deadline = held.enter_context(lock.open("a+b", buffering=0)), time.monotonic() + LONGEST_WAIT
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.05)
        yield
        with suppress(OSError):
            lock.unlink()
