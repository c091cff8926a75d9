"""The exact sum of any floats, in a fixed-point accumulator that spans all of float64."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import pointer_to, stack
from atc_det.runtime.kernels.stride_tables import fill_offsets

# The limbs reach from 2^-1074 past 2^1024 * 2^63.
_LIMB_BITS, _LIMBS, _LOWEST_EXPONENT = 30, 73, -1074
# A term adds less than 2^53 to a limb.
_TERMS_BETWEEN_CARRIES = 256

# How many leading bits to keep, the last of them sticky. float64 holds 52 exactly, and they then round to float32
# as the exact sum does; 61 round to float64 as it does.
FOR_FLOAT32, FOR_FLOAT64 = 52, 61


@inlined
def _carry(limbs: Pointer) -> None:
    for index in range(_LIMBS - 1):
        limbs[index + 1] += limbs[index] >> _LIMB_BITS
        limbs[index] &= (1 << _LIMB_BITS) - 1


@inlined
def _add(limbs: Pointer, pattern: int) -> None:
    exponent = (pattern >> 52) & 0x7FF
    significand = (pattern & ((1 << 52) - 1)) | (1 << 52 if exponent else 0)
    limb, shift = split_index(max(exponent - 1, 0), _LIMB_BITS)
    sign = -1 if pattern < 0 else 1
    limbs[limb] += sign * ((significand & ((1 << (_LIMB_BITS - shift)) - 1)) << shift)
    limbs[limb + 1] += sign * (significand >> (_LIMB_BITS - shift))


@inlined
def _leading(limbs: Pointer, kept_bits: int) -> tuple[int, int]:
    """The leading bits of a sum that is not negative, and the position of the last of them."""
    highest = _LIMBS - 1
    while highest > 0 and limbs[highest] == 0:
        highest -= 1
    leading, position = 0, (highest + 1) * _LIMB_BITS
    while position > 0 and leading >> (kept_bits - 1) == 0:
        position -= 1
        limb, shift = split_index(position, _LIMB_BITS)
        leading = (leading << 1) | ((limbs[limb] >> shift) & 1)
    limb, shift = split_index(position, _LIMB_BITS)
    rest = limbs[limb] & ((1 << shift) - 1)
    for index in range(limb):
        rest |= limbs[index]
    return leading | (rest != 0), position


@compiled
def wide_sum(source: Pointer, strides: Pointer, terms: int, kept_bits: int) -> float:
    limbs, offsets = stack(np.int64, _LIMBS), stack(np.int64, _TERMS_BETWEEN_CARRIES)
    number = stack(np.float64, 1)
    pattern = pointer_to(number, np.int64)
    for index in range(_LIMBS):
        limbs[index] = 0
    not_finite = 0.0
    for first in range(0, terms, _TERMS_BETWEEN_CARRIES):
        count = min(_TERMS_BETWEEN_CARRIES, terms - first)
        fill_offsets(offsets, strides, first, count)
        for index in range(count):
            number[0] = source[offsets[index]]
            if abs(number[0]) < np.inf:
                _add(limbs, pattern[0])
            else:
                not_finite += number[0]
        _carry(limbs)
    if not_finite != 0:
        return not_finite

    is_negative = limbs[_LIMBS - 1] < 0
    if is_negative:
        for index in range(_LIMBS):
            limbs[index] = -limbs[index]
        _carry(limbs)
    leading, position = _leading(limbs, kept_bits)
    result, exponent = float(-leading if is_negative else leading), position + _LOWEST_EXPONENT
    for part in exponent >> 1, exponent - (exponent >> 1):  # The whole power of two may be no float64.
        pattern[0] = (part + 1023) << 52
        result *= number[0]
    return result
