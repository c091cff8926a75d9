"""Keeps the caller's rounding mode and flush-to-zero away from imports and from the compiler.

Python parses literals and computes constants in the thread's mode, and protobuf widens attributes in it. Unlike the
switch around each run, this one needs no kernel, and it also resets the x87 mode that C's number parsers read.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

if os.name == "nt":
    _c = ctypes.CDLL("ucrtbase")
    # FE_DFL_ENV is defined in the header, for x86-64 and for Arm.
    _DEFAULT: object = (ctypes.c_uint32 * 2)(0x3F00003F if "AMD64" in sys.version else 0x3F, 0)
else:
    _c = ctypes.CDLL(None)
    # FE_DFL_ENV is a symbol on macOS, and -1 in glibc and musl.
    _DEFAULT = getattr(_c, "_FE_DFL_ENV", ctypes.c_void_p(-1))
# Room for any platform's fenv_t.
_Environment = ctypes.c_uint64 * 16


@contextmanager
def default_float_environment() -> Iterator[None]:
    callers = _Environment()
    _c.fegetenv(callers)
    _c.fesetenv(_DEFAULT)
    try:
        yield
    finally:
        _c.fesetenv(callers)
