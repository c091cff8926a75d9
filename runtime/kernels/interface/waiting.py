"""Waiting for a kernel to be compiled."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

import llvmlite.binding as llvm

from atc_det.runtime.system.float_environment import default_float_environment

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
