"""Pickles tasks, results and shared values for our own processes, and executes a pickled task in a worker."""

import pickle
import threading
from dataclasses import dataclass
from typing import Any

from atc_det.workers.interface import result_or_error

_pickled: dict[str, bytes] = {}
_shared: dict[str, Any] = {}
_unpickling = threading.Lock()


@dataclass(frozen=True)
class SharedRef:
    """Unpickles as the value that the worker holds under `key`."""

    key: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_value, (self.key,)


def serialise(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def store(key: str, payload: bytes) -> None:
    _pickled[key] = payload


def release(key: str) -> None:
    _pickled.pop(key, None)
    _shared.pop(key, None)


def _shared_value(key: str) -> Any:
    """Unpickled by the first task that needs it, so that a failure to unpickle is that task's result."""
    with _unpickling:
        if key not in _shared:
            _shared[key] = pickle.loads(_pickled[key])
            del _pickled[key]
        return _shared[key]


def execute(payload: bytes) -> bytes:
    """Calls a pickled function on its arguments, and pickles what it returns or raises."""

    def call() -> Any:
        function, arguments = pickle.loads(payload)
        return function(*arguments)

    outcome = result_or_error(call)
    try:
        return serialise(outcome)
    except Exception as error:
        return serialise(RuntimeError(repr(outcome)) if isinstance(outcome, Exception) else error)
