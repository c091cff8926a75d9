"""The exact sum of float32 terms, rounded once.

Terms are added in float64 lanes. That nearly always settles the rounding, either because the error bound is too
small to matter or because the float64 sum was itself exact. The rare rest goes through a fixed-point accumulator.
"""

import numpy as np

from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import any_lane, bitcast, convert, fabs, lane, where, with_lane
from atc_det.runtime.kernels.wide_sum import FOR_FLOAT32, FOR_FLOAT64, wide_sum

# The float64 sum, the sum of magnitudes, and the bits of the smallest non-zero magnitude, less one.
State = tuple[Vec, Vec, Vec]

# A term passes through at most 64 additions in its chunk, 64 in the tree and 4 across lanes: under 2^8 in all,
# each off by at most 2^-53 of the sum of magnitudes. The spare factor covers the rounding of the bound itself.
_RELATIVE_ERROR = 2.0**-44
# All terms are multiples of a power of two above 2^-24 of the smallest, and float64 holds 2^53 such units.
_EXACT_SPAN = 2.0**28


@inlined
def lift(x: Vec) -> State:
    magnitude = fabs(x)
    return convert(x, np.float64), magnitude, bitcast(magnitude, np.uint32) - 1


@inlined
def merge(a: State, b: State) -> State:
    return a[0] + b[0], a[1] + b[1], where(a[2] < b[2], a[2], b[2])


@inlined
def finish(state: State, source: Pointer, strides: Pointer, terms: int, lanes: int, lane_stride: int) -> Vec:
    total, magnitude = state[0], convert(state[1], np.float64)
    bound = magnitude * _RELATIVE_ERROR
    result = convert(total, np.float32) + 0.0
    doubtful = convert(total - bound, np.float32) != convert(total + bound, np.float32)
    if any_lane(doubtful):
        smallest = convert(bitcast(state[2] + 1, np.float32), np.float64)
        doubtful = doubtful & (magnitude > smallest * _EXACT_SPAN) & (fabs(total) < np.inf)
        for index in range(lanes):
            if lane(doubtful, index):
                result = with_lane(result, index, wide_sum(source + index * lane_stride, strides, terms, FOR_FLOAT32))
    return result


@inlined
def finish_float64(state: Vec, source: Pointer, strides: Pointer, terms: int, lanes: int, lane_stride: int) -> Vec:
    """float64 has no wider lanes to settle it in."""
    for index in range(lanes):
        state = with_lane(state, index, wide_sum(source + index * lane_stride, strides, terms, FOR_FLOAT64))
    return state
