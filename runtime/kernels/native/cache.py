"""Machine code for kernels: compiled on first need, kept in the user's cache folder, loaded once a process.

Numba's own cache does not see changes in callees, takes no lock and raises on a read-only install. Here the folder
is named after everything that shapes the code, and entries are checksummed and replaced atomically, so a race or a
damaged file only costs a compilation.
"""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba

from atc_det.runtime.errors import AtcError
from atc_det.runtime.files import replacing
from atc_det.runtime.kernels.native import jit, target

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_logger = logging.getLogger("atc_det")
_addresses: dict[tuple[Callable[..., int], tuple[jit.Kind, ...]], int] = {}
_patience = 3.0  # Seconds of compiling that pass without a word.
_lock = threading.Lock()
# A child must not inherit a half-loaded engine, or a lock that nobody will release.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def address(kernel: Callable[..., int], kinds: tuple[jit.Kind, ...]) -> int:
    """The entry point of `kernel` for arguments of these kinds."""
    key = kernel, kinds
    if key not in _addresses:
        with _lock:
            if key not in _addresses:
                _addresses[key] = _load(kernel, kinds)
    return _addresses[key]


def _load(kernel: Callable[..., int], kinds: tuple[jit.Kind, ...]) -> int:
    name = jit.describe(kernel) + jit.describe(kinds)
    symbol = f"{kernel.__name__}_{hashlib.sha256(name.encode()).hexdigest()[:24]}"
    path = folder() / f"{symbol}.bin"
    code = _read(path)
    if code is None:
        _logger.debug("Compiling the kernel %s", name)
        with _announced_if_slow():
            code = jit.object_code(kernel, kinds, symbol)
        with suppress(AtcError), replacing(path) as file:  # Without a writable cache, each process compiles.
            file.write(_checksum(path, code) + code)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


@contextmanager
def _announced_if_slow() -> Iterator[None]:
    """Says once what the process is waiting for, when that has become noticeable."""
    global _patience
    message = "Compiling kernels for this processor. They are kept in %s, and `atc-det warmup` makes them ahead."
    timer, start = threading.Timer(_patience, _logger.warning, (message, folder())), time.monotonic()
    if _patience > 0:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _patience -= time.monotonic() - start


def require_writable() -> None:
    probe = folder() / f"probe-{os.getpid()}"
    with replacing(probe):
        pass
    probe.unlink()


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    code = entry[_CHECKSUM_BYTES:]
    return code if entry[:_CHECKSUM_BYTES] == _checksum(path, code) else None


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()


@cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())


@cache
def folder() -> Path:
    digest = hashlib.sha256(
        repr((numba.__version__, llvmlite.__version__, target.TRIPLE, target.CPU, target.FEATURES)).encode()
    )
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return _root() / digest.hexdigest()[:24]


def _root() -> Path:
    if chosen := os.environ.get("ATC_DET_CACHE_DIR"):
        return Path(chosen)
    shared = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    # Unlike Path.home(), this does not raise for a user who has no home.
    return Path(shared or os.path.expanduser("~/.cache")) / "atc-det"  # noqa: PTH111
