"""The base of local processes and clusters: bounds the tasks in flight, and retries one whose worker died."""

import pickle
import secrets
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any

from atc_det.runtime.errors import AtcError, Code
from atc_det.workers.interface import Result, Tasks, Workers, result_or_error
from atc_det.workers.payloads import SharedRef, serialise

_TASKS_PER_WORKER = 2  # One running and one waiting, so that no worker idles while its result is used.
_CHECK_SECONDS = 1


class WorkerDied(Exception):
    """Its text says how, as in "was killed by SIGSEGV"."""


class RemoteWorkers(Workers, ABC):
    @abstractmethod
    def _broadcast(self, key: str, payload: bytes) -> None:
        """Ensures that every worker, including any that joins later, calls `payloads.store` before its next task."""

    @abstractmethod
    def _submit(self, payload: bytes) -> Future[bytes]:
        """Has a worker call `payloads.execute`."""

    def _result(self, future: Future[bytes]) -> bytes:
        """Raises WorkerDied if there is none."""
        return future.result()

    def _check_alive(self) -> None:
        """Polled while waiting for a result. Raises if no worker is left to give one."""

    def share(self, value: Any) -> SharedRef:
        reference = SharedRef(secrets.token_hex(8))
        self._broadcast(reference.key, serialise(value))
        return reference

    def map(self, function: Callable[..., Result], tasks: Tasks) -> Iterator[tuple[int, Result | Exception]]:
        waiting = ((index, serialise((function, task))) for index, task in enumerate(tasks))
        running: dict[Future[bytes], tuple[int, bytes]] = {}
        retries: deque[tuple[int, bytes]] = deque()
        while True:
            if not retries:
                room = _TASKS_PER_WORKER * self.count - len(running)
                running |= {self._submit(payload): (index, payload) for index, payload in islice(waiting, room)}
            if running:
                future = self._first_done(*running)
                index, payload = running.pop(future)
                try:
                    reply = self._result(future)
                except WorkerDied:
                    retries.append((index, payload))
                else:
                    yield index, result_or_error(pickle.loads, reply)
            elif retries:
                index, payload = retries.popleft()
                yield index, self._retry_alone(payload)
            else:
                return

    def _retry_alone(self, payload: bytes) -> Any:
        """With nothing else running, a death cannot come from another task's use of memory."""
        try:
            return result_or_error(pickle.loads, self._result(self._first_done(self._submit(payload))))
        except WorkerDied as death:
            return AtcError(
                Code.WORKER_LOST,
                f"The worker {death}, also when this work ran alone. It may need more memory than the machine has; "
                "if not, please report it.",
            )

    def _first_done(self, *futures: Future[bytes]) -> Future[bytes]:
        while not (done := wait(futures, _CHECK_SECONDS, FIRST_COMPLETED).done):
            self._check_alive()
        return next(future for future in futures if future in done)
