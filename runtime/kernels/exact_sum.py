"""The exact sum of floats, rounded once.

Terms are added with about twice their precision: float32 in float64, and float64 in pairs. That nearly always settles
the rounding, either because the error bound is too small to matter or because that sum was itself exact. The rare rest
goes through a fixed-point accumulator.
"""

import numpy as np

from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import any_lane, bitcast, convert, fabs, lane, splat, where, with_lane
from atc_det.runtime.kernels.wide_sum import FOR_FLOAT32, FOR_FLOAT64, wide_sum

# The float64 sum, the sum of magnitudes, and the bits of the smallest non-zero magnitude, less one.
State = tuple[Vec, Vec, Vec]
# The rounded sum, the sum of its rounding errors, the sum of magnitudes, and the smallest non-zero magnitude.
PairState = tuple[Vec, Vec, Vec, Vec]

# A term passes through at most 64 additions in its chunk, 64 in the tree and 4 across lanes: under 2^8 in all,
# each off by at most 2^-53 of the sum of magnitudes. The spare factor covers the rounding of the bound itself.
_RELATIVE_ERROR = 2.0**-44
# All terms are multiples of a power of two above 2^-24 of the smallest, and float64 holds 2^53 such units.
_EXACT_SPAN = 2.0**28
# So the rounding errors of float64 terms add up to under 2^-45 of the magnitudes. Their own sum, with two additions at
# each step, is off by under 2^-44 of that. The errors are multiples of a power of two above 2^-53 of the smallest term.
_PAIR_RELATIVE_ERROR, _PAIR_EXACT_SPAN = 2.0**-86, 2.0**44
# Below this sum of magnitudes, nothing overflowed on the way.
_PAIR_LIMIT = 2.0**1022


@inlined
def lift(x: Vec) -> State:
    magnitude = fabs(x)
    return convert(x, np.float64), magnitude, bitcast(magnitude, np.uint32) - 1


@inlined
def merge(a: State, b: State) -> State:
    return a[0] + b[0], a[1] + b[1], where(a[2] < b[2], a[2], b[2])


@inlined
def _settle(
    result: Vec,
    doubtful: Vec,
    source: Pointer,
    strides: Pointer,
    terms: int,
    lanes: int,
    lane_stride: int,
    kept_bits: int,
) -> Vec:
    for index in range(lanes if any_lane(doubtful) else 0):
        if lane(doubtful, index):
            result = with_lane(result, index, wide_sum(source + index * lane_stride, strides, terms, kept_bits))
    return result


@inlined
def finish(state: State, source: Pointer, strides: Pointer, terms: int, lanes: int, lane_stride: int) -> Vec:
    """Exactness is tested first, since sums of a few terms are often ties, which no bound settles."""
    total, magnitude = state[0], convert(state[1], np.float64)
    result = convert(total, np.float32) + 0.0
    doubtful = magnitude > convert(bitcast(state[2] + 1, np.float32), np.float64) * _EXACT_SPAN
    if not any_lane(doubtful):
        return result
    bound = magnitude * _RELATIVE_ERROR
    straddles = convert(total - bound, np.float32) != convert(total + bound, np.float32)
    doubtful = doubtful & straddles & (fabs(total) < np.inf)
    return _settle(result, doubtful, source, strides, terms, lanes, lane_stride, FOR_FLOAT32)


@inlined
def lift_float64(x: Vec) -> PairState:
    """Adding -0 changes nothing, so LLVM leaves it out."""
    return x, splat(-0.0, x), fabs(x), where(x == 0, np.inf, fabs(x))


@inlined
def merge_float64(a: PairState, b: PairState) -> PairState:
    """Knuth's two-sum."""
    total = a[0] + b[0]
    taken = total - a[0]
    error = (a[0] - (total - taken)) + (b[0] - taken)
    return total, (a[1] + b[1]) + error, a[2] + b[2], where(a[3] < b[3], a[3], b[3])


@inlined
def finish_float64(
    state: PairState, source: Pointer, strides: Pointer, terms: int, lanes: int, lane_stride: int
) -> Vec:
    total, error, magnitude, smallest = state
    bound = magnitude * _PAIR_RELATIVE_ERROR
    straddles = total + (error - bound) != total + (error + bound)
    doubtful = (straddles & (magnitude > smallest * _PAIR_EXACT_SPAN)) | ~(magnitude < _PAIR_LIMIT)
    return _settle(total + error + 0.0, doubtful, source, strides, terms, lanes, lane_stride, FOR_FLOAT64)
