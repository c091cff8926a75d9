"""Machine code for kernels: compiled on first need, kept in the user's cache folder, loaded once a process.

Numba's own cache does not see changes in callees, takes no lock and raises on a read-only install. Here the folder
is named after everything that shapes the code, and entries are checksummed and replaced atomically, so a race or a
damaged file only costs a compilation.
"""

import ctypes
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from atc_det.runtime.errors import AtcError
from atc_det.runtime.kernels.interface import target
from atc_det.runtime.kernels.interface.waiting import wait_for_compiler
from atc_det.runtime.system.files import replacing
from atc_det.runtime.system.folders import cache_folder
from atc_det.runtime.system.forks import fork_lock
from atc_det.runtime.system.locks import locked_if_possible

# Of a kernel's argument: `int` (one word), a dtype (a pointer to such elements, one word), a function from `names.py`
# (a constant, no word) or a tuple of kinds. Numba cannot take a tuple that begins with a function.
Kind: TypeAlias = "type[int] | np.dtype[Any] | Callable[..., Any] | str | tuple[Kind, ...]"
_Key: TypeAlias = tuple[Kind, tuple[Kind, ...]]

# Takes the words, a task and scratch memory. ctypes releases the GIL for the length of the call.
ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)

# Longer than a kernel takes. The process that holds its lock for longer may have been stopped.
LONGEST_WAIT = 30.0
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_logger = logging.getLogger("atc_det")
_addresses: dict[_Key, int] = {}


def address(kernel: Callable[..., int], kinds: tuple[Kind, ...]) -> int:
    """The entry point of `kernel` for arguments of these kinds."""
    key = kernel, kinds
    if key not in _addresses:
        name = f"{kernel}{_describe(kinds)}"
        path = folder() / f"{str(kernel).replace('.', '_')}_{hashlib.sha256(name.encode()).hexdigest()[:24]}.bin"
        if code := _read(path):
            _install(key, path.stem, code)
        else:
            notice = f"`atc-det warmup` makes them ahead, in {folder()}."
            wait_for_compiler(partial(_compile, key, name, path), f"Compiling kernels for this processor. {notice}")
    return _addresses[key]


def call(entry: int, words: Sequence[int]) -> int:
    """Runs one task of a kernel that needs no scratch memory."""
    return int(ENTRY(entry)((ctypes.c_int64 * len(words))(*words), 0, None))


def _describe(kind: Kind) -> str:
    if isinstance(kind, tuple):
        return f"({','.join(map(_describe, kind))})"
    return f"{kind.name}*" if isinstance(kind, np.dtype) else "int" if kind is int else str(kind)


def _compile(key: _Key, name: str, path: Path) -> None:
    with fork_lock:  # A child must not inherit Numba's locks, or the one on the file.
        if key in _addresses:
            return
        with locked_if_possible(path.with_suffix(".lock"), LONGEST_WAIT):
            if not (code := _read(path)):
                _logger.debug("Compiling the kernel %s", name)
                jit = import_module("atc_det.runtime.kernels.native.jit")  # The one place that loads Numba.
                _write(path, code := jit.object_code(*key, path.stem))
        _install(key, path.stem, code)


def _install(key: _Key, symbol: str, code: bytes) -> None:
    with fork_lock:
        if key not in _addresses:
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[key] = int(engine.get_function_address(symbol))


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):
        if not path.is_file():  # Whatever else has taken its name.
            path.unlink()
    try:
        with replacing(path) as file:
            file.write(_checksum(path, code) + code)
    except AtcError:
        _warn_of_no_cache()


@cache
def _warn_of_no_cache() -> None:
    advice = "Set ATC_DET_CACHE_DIR to a writable folder."
    _logger.warning("Compiled kernels cannot be kept in %s, so each process compiles them again. %s", folder(), advice)


def require_writable() -> None:
    probe = folder() / f"probe-{os.getpid()}"
    with replacing(probe):
        pass
    probe.unlink(missing_ok=True)


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes() if path.is_file() else b""
    except OSError:
        return None
    code = entry[_CHECKSUM_BYTES:]
    return code if entry[:_CHECKSUM_BYTES] == _checksum(path, code) else None


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())


@cache
def folder() -> Path:
    digest = hashlib.sha256(repr((llvmlite.__version__, target.TRIPLE, target.CPU, target.FEATURES)).encode())
    numba = find_spec("numba")  # Its version, without importing it.
    numba_version = Path(numba.origin).parent.glob("_version.py") if numba and numba.origin else ()
    for source in *numba_version, *sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return cache_folder() / digest.hexdigest()[:24]
