"""Tasks, results and shared values as they travel between our own processes, and what a worker does with them."""

import pickle
import threading
from dataclasses import dataclass
from typing import Any

from atc_det.workers.interface import outcome_of

_unopened: dict[str, bytes] = {}
_shared: dict[str, Any] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class Handle:
    """Unpickles as the value that the worker holds under `key`."""

    key: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_value, (self.key,)


def pack(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def hold(key: str, parcel: bytes) -> None:
    _unopened[key] = parcel


def release(key: str) -> None:
    _unopened.pop(key, None)
    _shared.pop(key, None)


def _shared_value(key: str) -> Any:
    """Opened by the first task that needs it, so that a failure to open it is that task's result."""
    with _opening:
        if key not in _shared:
            _shared[key] = pickle.loads(_unopened[key])
            del _unopened[key]
        return _shared[key]


def perform(parcel: bytes) -> bytes:
    """Takes a packed function with its arguments, and packs what it returns or raises."""

    def call() -> Any:
        function, arguments = pickle.loads(parcel)
        return function(*arguments)

    outcome = outcome_of(call)
    try:
        return pack(outcome)
    except Exception as error:
        return pack(RuntimeError(repr(outcome)) if isinstance(outcome, Exception) else error)
