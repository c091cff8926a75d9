"""The exact sum of float32 terms, rounded once.

Terms are added in float64 lanes. That nearly always settles the rounding, either because the error bound is too
small to matter or because the float64 sum was itself exact. The rare rest goes through a fixed-point accumulator.
"""

import numpy as np

from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import pointer_to, stack
from atc_det.runtime.kernels.native.primitives import Pointer, Vec
from atc_det.runtime.kernels.native.simd import any_lane, bitcast, convert, fabs, lane, where, with_lane
from atc_det.runtime.kernels.walks import fill_offsets

# The float64 sum, the sum of magnitudes, and the bits of the smallest non-zero magnitude, less one.
State = tuple[Vec, Vec, Vec]

# A term passes through at most 64 additions in its chunk, 64 in the tree and 4 across lanes: under 2^8 in all,
# each off by at most 2^-53 of the sum of magnitudes. The spare factor covers the rounding of the bound itself.
CHUNK = 64
_RELATIVE_ERROR = 2.0**-44
# All terms are multiples of a power of two above 2^-24 of the smallest, and float64 holds 2^53 such units.
_EXACT_SPAN = 2.0**28

# Two limbs fit a float64 and hold the 24 + 2 bits that rounding needs. 14 reach from 2^-149 past 2^128 * 2^63.
_LIMB_BITS, _LIMBS = 26, 14
_TERMS_BETWEEN_CARRIES = 256


@inlined
def lift(x: Vec) -> State:
    magnitude = fabs(x)
    return convert(x, np.float64), magnitude, bitcast(magnitude, np.uint32) - 1


@inlined
def merge(a: State, b: State) -> State:
    return a[0] + b[0], a[1] + b[1], where(a[2] < b[2], a[2], b[2])


@inlined
def finish(state: State, source: Pointer, walk: Pointer, terms: int, lanes: int, lane_stride: int) -> Vec:
    total, magnitude = state[0], convert(state[1], np.float64)
    bound = magnitude * _RELATIVE_ERROR
    result = convert(total, np.float32) + 0.0
    doubtful = convert(total - bound, np.float32) != convert(total + bound, np.float32)
    if any_lane(doubtful):
        smallest = convert(bitcast(state[2] + 1, np.float32), np.float64)
        doubtful = doubtful & (magnitude > smallest * _EXACT_SPAN) & (fabs(total) < np.inf)
        for index in range(lanes):
            if lane(doubtful, index):
                result = with_lane(result, index, _wide_sum(source + index * lane_stride, walk, terms))
    return result


@inlined
def _carry(limbs: Pointer) -> None:
    for index in range(_LIMBS - 1):
        limbs[index + 1] += limbs[index] >> _LIMB_BITS
        limbs[index] &= (1 << _LIMB_BITS) - 1


@compiled
def _wide_sum(source: Pointer, walk: Pointer, terms: int) -> float:
    """The sum of finite terms, rounded to odd: a float64 that rounds to float32 as the exact sum does."""
    patterns = pointer_to(source, np.int32)
    limbs, offsets = stack(np.int64, _LIMBS), stack(np.int64, _TERMS_BETWEEN_CARRIES)
    for index in range(_LIMBS):
        limbs[index] = 0
    for first in range(0, terms, _TERMS_BETWEEN_CARRIES):
        count = min(_TERMS_BETWEEN_CARRIES, terms - first)
        fill_offsets(offsets, walk, first, count)
        for index in range(count):
            pattern = patterns[offsets[index]]
            exponent = (pattern >> 23) & 0xFF
            significand = (pattern & 0x7FFFFF) | (0x800000 if exponent else 0)
            limb, shift = split_index(max(exponent - 1, 0), _LIMB_BITS)
            limbs[limb] += (-significand if pattern < 0 else significand) << shift
        _carry(limbs)

    scale = 2.0**-149
    if limbs[_LIMBS - 1] < 0:
        scale = -scale
        for index in range(_LIMBS):
            limbs[index] = -limbs[index]
        _carry(limbs)
    highest = _LIMBS - 1
    while highest > 1 and limbs[highest] == 0:
        highest -= 1
    leading = (limbs[highest] << _LIMB_BITS) | limbs[highest - 1]
    for index in range(highest - 1):
        leading |= limbs[index] != 0
        scale *= 1 << _LIMB_BITS
    return float(leading * scale)
