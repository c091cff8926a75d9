"""Conversions of float16 and bfloat16, held as uint16. Without F16C they take integer operations."""

import numpy as np

from atc_det.runtime.kernels.native.f16c import HAS_F16C, narrow, widen
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import bitcast, bits, convert, fabs, splat, where

# float32's exponent bias less float16's, in float32's exponent field.
_REBIAS = 112 << 23


@inlined
def from_float16(half: Vec) -> Vec:
    if HAS_F16C:
        return widen(half)
    pattern = convert(half, np.int32)
    size = pattern & 0x7FFF
    subnormal = bits(convert(size, np.float32) * 2.0**-24)
    wide = where(size < 0x400, subnormal, (size << 13) + where(size < 0x7C00, splat(_REBIAS, size), 2 * _REBIAS))
    return bitcast(wide | ((pattern >> 15) << 31), np.float32)


@inlined
def to_float16(x: Vec) -> Vec:
    if HAS_F16C:
        return convert(narrow(where(x != x, np.nan, x)), np.int32)
    size = bits(fabs(x))
    normal = (size - _REBIAS + 0xFFF + ((size >> 13) & 1)) >> 13
    subnormal = bits(fabs(x) + 0.5) & 0xFFFF  # At 0.5, float32's spacing is that of float16's subnormals.
    rounded = where(fabs(x) < 2.0**-14, subnormal, where(normal < 0x7C00, normal, 0x7C00))
    return where(x != x, 0x7E00, rounded | ((bits(x) >> 16) & 0x8000))


@inlined
def from_bfloat16(half: Vec) -> Vec:
    return bitcast(convert(half, np.uint32) << 16, np.float32)


@inlined
def to_bfloat16(x: Vec) -> Vec:
    pattern = bitcast(x, np.uint32)
    return where(x != x, 0x7FC0, (pattern + 0x7FFF + ((pattern >> 16) & 1)) >> 16)


@inlined
def narrow_to_odd(x: Vec) -> Vec:
    """A float32 that rounds to either half as the float64 does."""
    nearest = convert(x, np.float32)
    back = convert(nearest, np.float64)
    truncated = where(fabs(back) > fabs(x), bits(nearest) - 1, bits(nearest))
    return where((back == x) | (x != x), nearest, bitcast(truncated | 1, np.float32))
