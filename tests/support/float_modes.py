"""Sets the calling thread's floating-point mode through the C library, as a careless native library would."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np

# Which 32-bit word of glibc's fenv_t is MXCSR or FPCR, the bits there that flush, and FE_UPWARD.
_WORD, _FLUSH_BITS, _UPWARD = {"x86_64": (7, 0x8040, 0x800), "aarch64": (0, 1 << 24, 1 << 22)}[platform.machine()]
MODES = ["flush_subnormals", "round_upward"]

_Environment = ctypes.c_uint32 * 8
_libm = ctypes.CDLL("libm.so.6")
_ONE, _BELOW_HALF_A_UNIT, _SMALLEST_NORMAL = np.float32([1, 2.0**-30, 2.0**-126])
_SUBNORMAL = np.float32(2.0**-140)


@contextmanager
def float_mode(mode):
    before = _Environment()
    _libm.fegetenv(before)
    if mode == "round_upward":
        _libm.fesetround(_UPWARD)
    else:
        changed = _Environment(*before)
        changed[_WORD] |= _FLUSH_BITS
        _libm.fesetenv(changed)
    try:
        yield
    finally:
        _libm.fesetenv(before)


def modes_in_force():
    """Detected from the results of arithmetic, not read from the control register."""
    with np.errstate(all="ignore"):
        flushes_results = (_SMALLEST_NORMAL / 2).view(np.uint32) == 0
        flushes_operands = _SUBNORMAL * 2**30 == 0
        rounds_upward = _ONE + _BELOW_HALF_A_UNIT > _ONE
    seen = {"flush_subnormals": flushes_results and flushes_operands, "round_upward": rounds_upward}
    return [mode for mode in MODES if seen[mode]]
