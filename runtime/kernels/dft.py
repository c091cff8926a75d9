"""The Fourier transform of numerics version 1: each result is one chain of fused multiply-adds, in float64.

The product's matrix is never built. Its entry for point j and bin k is rotation `j * k mod length` of a table.
A column is one part of one bin. Lanes run across frames, or for few frames across columns, and never along a chain.
"""

import math

import numpy as np

from atc_det.runtime.kernels.frames import fill_cosines_and_sines, read_part, write
from atc_det.runtime.kernels.interface.abi import LANES, Frames, Pointer, Spectra
from atc_det.runtime.kernels.native.counting import divide_up, split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, load_repeated, pointer_to, stack, store
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import fma, splat, with_lane
from atc_det.runtime.kernels.stride_tables import offset_at

_BINS = LANES // 2
# Up to this many frames are quicker one by one.
_FEW_FRAMES = 3


@compiled
def fill_rotations(task: int, scratch: Pointer, table: Pointer, length: int, is_inverse: int) -> int:
    """`table` is [2, part of a point, rotation, part of a bin]. Its second half is the first, doubled."""
    cosines = pointer_to(scratch, np.float64)
    sines = cosines + length
    for turn in range(length):
        sines[turn] = turn * math.tau / length
    fill_cosines_and_sines(cosines, sines, length)
    for turn in range(length):
        cosine, sine = cosines[turn], sines[turn] if is_inverse else -sines[turn]
        for_real, for_imaginary = table + 2 * turn, table + 2 * (length + turn)
        for_real[0], for_real[1], for_imaginary[0], for_imaginary[1] = cosine, sine, -sine, cosine
    for at in range(4 * length):
        table[4 * length + at] = table[at] * 2.0
    return 0


@inlined
def _rotations(table: Pointer, length: int, spectra: Spectra, point: int) -> Pointer:
    """In a one-sided inverse, a point stands for its mirror image too, if it has one."""
    return table + (4 * length if spectra.parts == 1 and point != 0 and 2 * point != length else 0)


@inlined
def _advanced(at: int, bin_number: int, length: int) -> int:
    """From one point's place among the rotations to the next one's."""
    at += 2 * bin_number
    return at - 2 * length if at >= 2 * length else at


@inlined
def _entries(rotations: Pointer, places: Pointer) -> Vec:
    entries = splat(0.0, np.float64)
    for index in range(_BINS):
        pair = rotations + places[index]
        entries = with_lane(with_lane(entries, 2 * index, pair[0]), 2 * index + 1, pair[1])
    return entries


@compiled
def _sum_across_bins(
    signal: Pointer, frames: Frames, spectra: Spectra, table: Pointer, frame: int, first_bin: int, end: int
) -> None:
    length, points, spectrum = frames.length, frames.points, spectra.data + offset_at(spectra.strides, frame)
    bins, places, results = stack(np.int64, _BINS), stack(np.int64, _BINS), stack(np.float64, LANES)
    for part in range(frames.parts):
        read_part(signal + part * points, 1, frames, frame, part)
    for first in range(first_bin, end, _BINS):
        for index in range(_BINS):
            bins[index], places[index] = min(first + index, end - 1), 0
        sums = splat(0.0, signal)
        for point in range(points):
            rotations = _rotations(table, length, spectra, point)
            sums = fma(load_repeated(signal + point), _entries(rotations, places), sums)
            if frames.parts == 2:
                sums = fma(load_repeated(signal + (points + point)), _entries(rotations + 2 * length, places), sums)
            for index in range(_BINS):
                places[index] = _advanced(places[index], bins[index], length)
        store(results, sums)
        for index in range(min(_BINS, end - first)):
            for part in range(spectra.parts):
                write(spectrum, spectra, first + index, part, results[2 * index + part])


@compiled
def _sum_across_frames(
    signals: Pointer, frames: Frames, spectra: Spectra, table: Pointer, top: int, first_bin: int, end: int
) -> None:
    """Takes two columns at a time: a bin's parts, or two bins if they are real."""
    length, points, count = frames.length, frames.points, min(LANES, frames.total - top)
    starts, results, imaginary = stack(np.int64, LANES), stack(np.float64, 32), signals + points * LANES
    for index in range(LANES):  # Spare lanes repeat the last frame.
        frame = top + min(index, count - 1)
        starts[index] = offset_at(spectra.strides, frame)
        for part in range(frames.parts):
            read_part(signals + (part * points * LANES + index), LANES, frames, frame, part)
    left_bin, right_part = first_bin, spectra.parts - 1
    while left_bin < end:
        right_bin = min(left_bin + 1 - right_part, end - 1)
        left = right = splat(0.0, signals)
        left_at, right_at = 0, right_part
        for point in range(points):
            rotations, x = _rotations(table, length, spectra, point), load(signals + point * LANES)
            left, right = fma(x, rotations[left_at], left), fma(x, rotations[right_at], right)
            if frames.parts == 2:
                rotations, x = rotations + 2 * length, load(imaginary + point * LANES)
                left, right = fma(x, rotations[left_at], left), fma(x, rotations[right_at], right)
            left_at, right_at = _advanced(left_at, left_bin, length), _advanced(right_at, right_bin, length)
        store(results, left)
        store(results + LANES, right)
        for index in range(count):
            write(spectra.data + starts[index], spectra, left_bin, 0, results[index])
            write(spectra.data + starts[index], spectra, right_bin, right_part, results[LANES + index])
        left_bin = right_bin + 1


@compiled
def transform(task: int, scratch: Pointer, frames: Frames, spectra: Spectra, table: Pointer, share: int) -> int:
    """A task takes `share` bins of 16 frames, which must fit in its scratch memory."""
    group, stretch = split_index(task, divide_up(spectra.bins, share))
    top, first_bin, end = group * LANES, stretch * share, min(spectra.bins, (stretch + 1) * share)
    signals = pointer_to(scratch, np.float64)
    if frames.total - top > _FEW_FRAMES:
        _sum_across_frames(signals, frames, spectra, table, top, first_bin, end)
    else:
        for frame in range(top, frames.total):
            _sum_across_bins(signals, frames, spectra, table, frame, first_bin, end)
    return 0
