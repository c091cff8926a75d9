"""Workers of a Dask distributed cluster."""

# mypy: allow-untyped-calls

import asyncio
import logging
import pkgutil
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, KilledWorker, SchedulerPlugin, Security, WorkerPlugin
from distributed.comm.core import connect

from atc_det import __version__
from atc_det.runtime.errors import AtcError, Code
from atc_det.workers import payloads
from atc_det.workers.remote import RemoteWorkers, WorkerDied

CONNECT_SECONDS = 5
JOIN_SECONDS = 10  # For the first worker of a cluster that has just been started.
RETURN_SECONDS = 60  # For a worker to come back once all have gone.
_VERSION = "atc_det:__version__"
_dask_logger = logging.getLogger("distributed")


class Cluster(RemoteWorkers):
    def __init__(self, address: str) -> None:
        if not address.strip():  # Dask would start a cluster of its own.
            raise AtcError(Code.BAD_OPTION, "--scheduler is empty. Give an address such as tcp://HOST:8786.")
        self._address = address.strip()
        self._empty_since: float | None = None
        with ExitStack() as opened:
            # Dask logs tracebacks for failures that become coded errors here, and warns of any task past 10 MB.
            opened.callback(_dask_logger.setLevel, _dask_logger.level)
            _dask_logger.setLevel(logging.CRITICAL + 1)
            opened.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Sending large graph")
            with self._translating_errors("cannot be reached"), ThreadPoolExecutor(1) as thread:
                # This thread may be running an event loop already, as in Jupyter.
                thread.submit(asyncio.run, _handshake(self._address)).result()
                self._client = Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
            opened.callback(self._client.close)
            with self._translating_errors():
                self.count = self._wait_for_workers()
                self._require_this_release()
                self._client.register_plugin(_CleanupPlugin(self._client.id), name=self._client.id)
            self._executor = self._client.get_executor(pure=False)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _broadcast(self, key: str, payload: bytes) -> None:
        with self._translating_errors():
            plugin, name = _SharedValuePlugin(key, payload), f"{self._client.id}/{key}"
            try:
                self._client.register_plugin(plugin, name=name)
            except OSError:  # A worker died meanwhile.
                self._client.register_plugin(plugin, name=name)

    def _submit(self, payload: bytes) -> Future[bytes]:
        with self._translating_errors():
            future: Future[bytes] = self._executor.submit(_execute, __version__, payload)
        return future

    def _result(self, future: Future[bytes]) -> bytes:
        with self._translating_errors():
            if not isinstance(future.exception(), KilledWorker):
                return future.result()
        raise WorkerDied("died")

    def _check_alive(self) -> None:
        with self._translating_errors():
            if self._client.nthreads():
                self._empty_since = None
                return
        self._empty_since = self._empty_since or time.monotonic()
        if time.monotonic() - self._empty_since > RETURN_SECONDS:
            raise self._unusable("has lost all its workers. Start them, and run the command again")

    def _wait_for_workers(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=JOIN_SECONDS)
        except TimeoutError:
            raise self._unusable(f"has no workers. Start one with: dask worker {self._address}") from None
        return max(sum(self._client.nthreads().values()), 1)

    def _require_this_release(self) -> None:
        """Reads the remote version with a standard library function, since atc-det may not be installed there."""
        try:
            _require_release("The scheduler", self._client.run_on_scheduler(pkgutil.resolve_name, _VERSION))
        except ImportError as error:
            _require_release("The scheduler", error)
        for address, found in self._client.run(pkgutil.resolve_name, _VERSION, on_error="return").items():
            if not isinstance(found, OSError):  # One that has just died does no harm.
                _require_release(f"The worker {address}", found)

    @contextmanager
    def _translating_errors(self, problem: str = "has stopped answering") -> Iterator[None]:
        try:
            yield
        except AtcError:
            raise
        except Exception as error:  # Dask has no base class for its failures.
            cause = (str(error) or "no answer").splitlines()[0][:200]
            advice = "Check the address, as in tcp://HOST:8786, and that `dask scheduler` runs there"
            raise self._unusable(f"{problem} ({cause}). {advice}") from error

    def _unusable(self, problem: str) -> AtcError:
        return AtcError(Code.NO_CLUSTER, f"The Dask scheduler at {self._address!r} {problem}.")


async def _handshake(address: str) -> None:
    """A client would wait for ever on a port that accepts and then says nothing, as a web server's does."""
    connecting = connect(address, CONNECT_SECONDS, **Security().get_connection_args("client"))
    await (await asyncio.wait_for(connecting, CONNECT_SECONDS)).close()


def _require_release(who: str, found: object, wanted: str = __version__) -> None:
    if found != wanted:
        has = f"atc-det {found}" if isinstance(found, str) else "no atc-det"
        raise AtcError(
            Code.NO_CLUSTER, f"{who} has {has}, and this is {wanted}. Install the same release there and restart it."
        )


def _execute(version: str, payload: bytes) -> bytes:
    _require_release("A worker that joined later", __version__, version)
    return payloads.execute(payload)


class _SharedValuePlugin(WorkerPlugin):
    """The scheduler gives a plugin to every worker, now and later. Scattered data would die with its workers."""

    def __init__(self, key: str, payload: bytes) -> None:
        self._key, self._payload = key, payload

    def setup(self, worker: Any) -> None:
        payloads.store(self._key, self._payload)
        self._payload = b""

    def teardown(self, worker: Any) -> None:
        payloads.release(self._key)


class _CleanupPlugin(SchedulerPlugin):
    """Frees a client's shared values when it leaves, even if it was killed."""

    def __init__(self, client: str) -> None:
        self._client = client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            for name in scheduler.worker_plugins:
                if name.startswith(f"{client}/"):
                    scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)
            scheduler.loop.add_callback(scheduler.remove_plugin, client)
