"""Plans the Fourier transforms. Their tables grow with the length alone, and one plan serves every shape."""

import math

from atc_det.runtime.errors import require
from atc_det.runtime.ir.numerics import LONGEST_DIRECT_TRANSFORM, Numerics
from atc_det.runtime.kernels.interface.abi import LANES, Frames, Spectra
from atc_det.runtime.kernels.interface.names import dft, fft
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, computed, is_symbolic, maximum, minimum
from atc_det.runtime.planning.tensor import FLOAT64, Tensor, constant

# More than any memory holds, and few enough for exact angles.
_MOST_POINTS = 1 << 44
# The multiply-adds of the direct sum, and the points of the FFT, that are worth handing to another thread.
_FEWEST_TERMS, _FEWEST_POINTS = 1 << 14, 1 << 12
# The frames that an FFT takes at a time have about this many points, so that they stay in the second-level cache.
_CACHED_POINTS = 1 << 13
# Keeps planes whose size is a power of two out of one another's cache sets.
_PLANE_GAP = 72


def transform(
    plan: Plan,
    x: Tensor,
    axis: int,
    length: int,
    numerics: Numerics,
    *,
    inverse: bool = False,
    onesided: bool = False,
    window: Tensor | None = None,
) -> Tensor:
    """The last axis holds the real part, and the imaginary one if there is any. A `window` has `length` elements."""
    require(0 < length <= _MOST_POINTS, f"no transform has {length} points")
    require(
        numerics.has_fft or length <= LONGEST_DIRECT_TRANSFORM,
        f"numerics version 1 transforms at most {LONGEST_DIRECT_TRANSFORM} points, and {length} need a model that is "
        "compiled with --numerics=2",
    )
    require(0 < x.shape[-1] <= 2, "the last axis must hold a real part and at most an imaginary one")
    half, is_real = length // 2 + 1, inverse and onesided
    bins, parts = half if onesided and not inverse else length, 1 if is_real else 2
    out = plan.empty([*x.shape[:axis], bins, *x.shape[axis + 1 : -1], parts], x.dtype)
    others = [other for other in range(x.rank - 1) if other != axis]
    if (count := math.prod(x.shape[other] for other in others)) == 0:
        return out
    window = window or constant(1, x.dtype).view([length], [0])
    points = minimum(x.shape[axis], half if is_real else length)
    source = x, x.stride_table(others), x.strides[axis], x.strides[-1], window, window.strides[0]
    frames = Frames(*source, count, points, x.shape[-1], length)
    spectra = Spectra(out, out.stride_table(others), out.strides[axis], bins, parts, length if inverse else 1)
    (_fast if numerics.has_fft else _direct)(plan, frames, spectra, inverse)
    return out


def _for_tables(plan: Plan, length: int) -> Plan:
    """A fixed length's tables are made once, while planning. Those of one that varies are made at each run."""
    return plan if is_symbolic(length) else plan.eager


def _direct(plan: Plan, frames: Frames, spectra: Spectra, inverse: bool) -> None:
    ahead = _for_tables(plan, frames.length)
    table = ahead.empty([8 * frames.length], FLOAT64)
    ahead.call(dft.fill_rotations, 1, table, frames.length, inverse)
    groups = ceil_div(frames.total, LANES)
    share = maximum(ceil_div(groups * spectra.bins, 2 * plan.threads), _FEWEST_TERMS // frames.length)
    share = ceil_div(share, LANES) * LANES
    plan.call(dft.transform, groups * ceil_div(spectra.bins, share), frames, spectra, table, share)


def _fast(plan: Plan, frames: Frames, spectra: Spectra, inverse: bool) -> None:
    length, ahead = frames.length, _for_tables(plan, frames.length)
    padded = computed(fft.padded_length, (int,), length)
    is_padded = minimum(padded - length, 1)  # A number, since a comparison would be a guard.
    tables = ahead.empty([2 * (padded + is_padded * (padded + length))], FLOAT64)
    ahead.call(fft.fill_tables, 1, tables, ahead.empty([4 * padded], FLOAT64), length, padded)

    share = maximum(ceil_div(frames.total, plan.threads), ceil_div(_FEWEST_POINTS, padded))
    most_frames = minimum(minimum(share, frames.total), ceil_div(_CACHED_POINTS, padded))
    tasks, plane = ceil_div(frames.total, share), ceil_div(most_frames * padded, LANES) * LANES + _PLANE_GAP
    work = plan.empty([tasks, 4, plane], FLOAT64)
    plan.call(fft.transform, tasks, frames, spectra, tables, inverse, padded, work, plane, most_frames, share)
