"""Worker processes that compile kernels beside this one.

They hand their work over through the cache, and take turns by its locks. This process compiles whatever they have not,
so a worker that cannot start, or fails, only costs time.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from atc_det.runtime.errors import AtcError
from atc_det.runtime.system.background_python import can_start_python, in_background
from atc_det.runtime.system.locks import LockHeldError, locked
from atc_det.runtime.system.machine import affordable_threads, free_memory, usable_processors

# Rough seconds of compiling, for an elementwise loop and for any other kernel.
_LOOP_COST, _KERNEL_COST = 0.2, 0.7
# A worker first imports Numba, and then compiles the parts that kernels share for itself.
_COST_FOR_EACH_WORKER = 2.5
# Twice what one takes.
_BYTES_FOR_EACH_WORKER = 512 << 20


def cost(function: object) -> float:
    return _LOOP_COST if str(function).startswith("elementwise.") else _KERNEL_COST


def worker_count(functions: Sequence[object], threads: int) -> int:
    """This process compiles too, on one of the `threads`."""
    worthwhile = min(int(sum(map(cost, functions)) / _COST_FOR_EACH_WORKER), threads - 1)
    if worthwhile < 1 or not can_start_python():
        return 0
    by_memory = (free // _BYTES_FOR_EACH_WORKER - 1 for free, _ in free_memory())
    return max(min([affordable_threads(worthwhile + 1) - 1, *by_memory]), 0)


@contextmanager
def workers(task: Callable[[], None], count: int, folder: Path) -> Iterator[None]:
    """Each takes a lock in the cache's `folder`, so that all who share it start one worker a processor at most."""
    environment = {"ATC_DET_CACHE_DIR": str(folder.parent.absolute()), "OPENBLAS_NUM_THREADS": "1"}
    with ExitStack() as running:
        with suppress(AtcError, OSError):  # The cache cannot be written, or no more processes are allowed.
            for slot in range(usable_processors() - 1):
                with suppress(LockHeldError):
                    if count > 0:
                        running.enter_context(locked(folder / f"worker-{slot}.lock", timeout=0))
                        running.enter_context(in_background(task, environment))
                        count -= 1
        yield
