"""What local processes and a cluster have in common: a bounded flow of tasks, and a second try after a death."""

import pickle
import secrets
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any

from atc_det.runtime.errors import AtcError, Code
from atc_det.workers.interface import Result, Tasks, Workers, outcome_of
from atc_det.workers.parcels import Handle, pack

_TASKS_A_WORKER = 2  # One running and one waiting, so that no worker idles while its result is used.
_CHECK_SECONDS = 1


class WorkerDied(Exception):
    """Its text says how, as in "was killed by SIGSEGV"."""


class RemoteWorkers(Workers):
    @abstractmethod
    def _distribute(self, key: str, parcel: bytes) -> None:
        """Sees that every worker, and any that comes later, calls `parcels.hold` before its next task."""

    @abstractmethod
    def _submit(self, parcel: bytes) -> Future[bytes]:
        """Has a worker call `parcels.perform`."""

    def _reply(self, future: Future[bytes]) -> bytes:
        """Raises WorkerDied if there is none."""
        return future.result()

    def _check(self) -> None:
        """Called while no result comes. Raises if none ever will."""

    def share(self, value: Any) -> Handle:
        handle = Handle(secrets.token_hex(8))
        self._distribute(handle.key, pack(value))
        return handle

    def map(self, function: Callable[..., Result], tasks: Tasks) -> Iterator[tuple[int, Result | Exception]]:
        waiting = ((index, pack((function, task))) for index, task in enumerate(tasks))
        running: dict[Future[bytes], tuple[int, bytes]] = {}
        suspects: deque[tuple[int, bytes]] = deque()
        while True:
            if not suspects:
                room = _TASKS_A_WORKER * self.count - len(running)
                running |= {self._submit(parcel): (index, parcel) for index, parcel in islice(waiting, room)}
            if running:
                future = self._first_done(*running)
                index, parcel = running.pop(future)
                try:
                    reply = self._reply(future)
                except WorkerDied:
                    suspects.append((index, parcel))
                else:
                    yield index, outcome_of(pickle.loads, reply)
            elif suspects:
                index, parcel = suspects.popleft()
                yield index, self._alone(parcel)
            else:
                return

    def _alone(self, parcel: bytes) -> Any:
        """With nothing else running, a death cannot come from another task's use of memory."""
        try:
            return outcome_of(pickle.loads, self._reply(self._first_done(self._submit(parcel))))
        except WorkerDied as death:
            return AtcError(
                Code.WORKER_LOST,
                f"The worker {death}, also when this work ran alone. It may need more memory than the machine has; "
                "if not, please report it.",
            )

    def _first_done(self, *futures: Future[bytes]) -> Future[bytes]:
        while not (done := wait(futures, _CHECK_SECONDS, FIRST_COMPLETED).done):
            self._check()
        return next(future for future in futures if future in done)
