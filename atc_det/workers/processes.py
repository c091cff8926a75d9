"""Workers on this machine: a thread pool, each of whose threads hands its tasks to a process over a pipe.

Process pools share one pipe among their workers, and hang for good if one is killed halfway through a large reply.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

from atc_det.workers import parcels
from atc_det.workers.remote import RemoteWorkers, WorkerDied

_CONTEXT = multiprocessing.get_context("spawn")  # A fork would copy locks that other threads hold.
_GRACE_SECONDS = 1  # For a stopped worker to remove a file that it was writing.


class Processes(RemoteWorkers):
    def __init__(self, count: int) -> None:
        self.count = count
        self._shared: dict[str, bytes] = {}
        self._workers: dict[int, _Worker] = {}
        self._starting = threading.Lock()
        self._is_closed = False
        resource_tracker.ensure_running()  # Its start would undo a thread's mask.
        # Workers inherit the mask. Ctrl-C reaches the whole process group, and only this process should answer it.
        self._threads = ThreadPoolExecutor(
            count, "atc-det", signal.pthread_sigmask, (signal.SIG_BLOCK, [signal.SIGINT])
        )

    def _distribute(self, key: str, parcel: bytes) -> None:
        self._shared = self._shared | {key: parcel}

    def _submit(self, parcel: bytes) -> Future[bytes]:
        return self._threads.submit(self._perform, parcel)

    def _perform(self, parcel: bytes) -> bytes:
        with self._starting:
            if self._is_closed:
                raise WorkerDied("was stopped")
            worker = self._workers.get(threading.get_ident())
            if worker is None or not worker.process.is_alive():
                worker = self._workers[threading.get_ident()] = _Worker()
        return worker.perform(parcel, self._shared)

    def close(self) -> None:
        with self._starting:
            self._is_closed = True
        processes = [worker.process for worker in self._workers.values()]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()
        self._threads.shutdown(cancel_futures=True)


class _Worker:
    def __init__(self) -> None:
        self._pipe, far_end = _CONTEXT.Pipe()
        self._held: set[str] = set()
        self.process = _CONTEXT.Process(target=_serve, args=(far_end,), daemon=True)
        with far_end:
            try:
                self.process.start()
            except OSError as error:
                raise WorkerDied(f"could not be started ({error.strerror})") from error

    def perform(self, parcel: bytes, shared: dict[str, bytes]) -> bytes:
        try:
            for key in shared.keys() - self._held:
                self._send(key, shared[key])
                self._held.add(key)
            self._send("", parcel)
            return self._pipe.recv_bytes()
        except (EOFError, OSError):
            self.process.join()
            status = self.process.exitcode or 0
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else None
            raise WorkerDied(how or f"ended with status {status}") from None

    def _send(self, key: str, parcel: bytes) -> None:
        self._pipe.send(key)
        self._pipe.send_bytes(parcel)


def _serve(pipe: Connection) -> None:
    """A worker's life. A parcel with a key is a shared value, and one without is a task."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError, SystemExit):
        while True:
            if key := pipe.recv():
                parcels.hold(key, pipe.recv_bytes())
            else:
                pipe.send_bytes(parcels.perform(pipe.recv_bytes()))
    os._exit(1)  # Nothing is left to save, and Python takes long to unload the compiler.


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
