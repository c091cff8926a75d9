"""The Fourier transform of numerics version 2: Cooley and Tukey's in float64, and Bluestein's for large prime factors.

The passes are Stockham's, which go back and forth between two buffers and need no bit reversal. A buffer has a plane
of real parts and one of imaginary parts. Frames are interleaved in it, and lanes never meet, so neither shows in a bit.

The tables are complex numbers with their parts side by side: the roots of the padded length, and for Bluestein's
algorithm then the spectrum of the filter and the chirp.
"""

import math
from typing import Any, NamedTuple

from atc_det.runtime.kernels.frames import fill_cosines_and_sines, read_part, write
from atc_det.runtime.kernels.interface.abi import LANES, Frames, Pointer, Spectra
from atc_det.runtime.kernels.native.counting import split_index, steps
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, store
from atc_det.runtime.kernels.stride_tables import offset_at

# Part of the arithmetic: a length with a larger prime factor takes Bluestein's algorithm.
_LARGEST_RADIX = 31


class _Planes(NamedTuple):
    real: Pointer
    imaginary: Pointer


@compiled
def _largest_factor(number: int) -> int:
    """The largest prime factor, or some number past `_LARGEST_RADIX` if it is."""
    factor = 2
    while number > factor and factor <= _LARGEST_RADIX:
        quotient, remainder = split_index(number, factor)
        number, factor = (number, factor + 1) if remainder else (quotient, factor)
    return number


@compiled
def padded_length(task: int, scratch: Pointer, length: int) -> int:
    """The length that the passes work on."""
    padded = 1
    while padded < 2 * length - 1:
        padded *= 2
    return length if _largest_factor(length) <= _LARGEST_RADIX else padded


@inlined
def _buffers(work: Pointer, plane: int) -> tuple[_Planes, _Planes]:
    return _Planes(work, work + plane), _Planes(work + 2 * plane, work + 3 * plane)


@inlined
def _times(real: Any, imaginary: Any, factor: tuple[float, float]) -> tuple[Any, Any]:
    """Of scalars or of vectors."""
    return real * factor[0] - imaginary * factor[1], real * factor[1] + imaginary * factor[0]


@inlined
def _entry(table: Pointer, index: int) -> tuple[float, float]:
    return table[2 * index], table[2 * index + 1]


@compiled
def _pass_of_two(out: _Planes, x: _Planes, roots: Pointer, size: int, spacing: int, run: int) -> None:
    """Joins pairs of transforms of `size` points. A bin is `run` elements, and the roots needed are `spacing` apart."""
    whole, half = run // LANES * LANES, size * run
    for k in range(size):
        root, source, target = _entry(roots, k * spacing), 2 * k * run, k * run
        for at in range(0, whole, LANES):
            even, odd, low = source + at, source + run + at, target + at
            a, b = load(x.real + even), load(x.imaginary + even)
            c, d = _times(load(x.real + odd), load(x.imaginary + odd), root)
            store(out.real + low, a + c)
            store(out.real + (low + half), a - c)
            store(out.imaginary + low, b + d)
            store(out.imaginary + (low + half), b - d)
        at = whole
        while at < run:
            even, odd, low = source + at, source + run + at, target + at
            e, f = x.real[even], x.imaginary[even]
            g, h = _times(x.real[odd], x.imaginary[odd], root)
            out.real[low], out.real[low + half] = e + g, e - g
            out.imaginary[low], out.imaginary[low + half] = f + h, f - h
            at += 1


@compiled
def _odd_pass(out: _Planes, x: _Planes, roots: Pointer, size: int, spacing: int, run: int, radix: int) -> None:
    """Like `_pass_of_two`, for groups of `radix` transforms."""
    whole, length = run // LANES * LANES, size * radix * spacing
    for low in range(size):
        source = low * radix * run
        for k in steps(low, size * radix, size):
            for at in range(0, whole, LANES):
                a, b, turn = load(x.real + (source + at)), load(x.imaginary + (source + at)), 0
                for term in range(1, radix):
                    place, turn = source + term * run + at, _wrapped(turn + k * spacing, length)
                    c, d = _times(load(x.real + place), load(x.imaginary + place), _entry(roots, turn))
                    a, b = a + c, b + d
                store(out.real + (k * run + at), a)
                store(out.imaginary + (k * run + at), b)
            for at in range(whole, run):
                e, f, turn = x.real[source + at], x.imaginary[source + at], 0
                for term in range(1, radix):
                    place, turn = source + term * run + at, _wrapped(turn + k * spacing, length)
                    g, h = _times(x.real[place], x.imaginary[place], _entry(roots, turn))
                    e, f = e + g, f + h
                out.real[k * run + at], out.imaginary[k * run + at] = e, f


@inlined
def _wrapped(index: int, length: int) -> int:
    return index - length if index >= length else index


@compiled
def _passes(x: _Planes, spare: _Planes, roots: Pointer, length: int, width: int) -> tuple[_Planes, _Planes]:
    """Transforms `width` frames, the largest factor first. Returns the buffer that holds them, and the other one."""
    size, rest = 1, length
    while rest > 1:
        radix = _largest_factor(rest)
        rest //= radix
        if radix == 2:
            _pass_of_two(spare, x, roots, size, rest, rest * width)
        else:
            _odd_pass(spare, x, roots, size, rest, rest * width, radix)
        x, spare, size = spare, x, size * radix
    return x, spare


@compiled
def _fill_roots(roots: Pointer, length: int, work: Pointer) -> None:
    """`work` has room for `length + 2` numbers. The recipe is symmetric, so most roots are mirror images."""
    count = length // (2 if length % 2 else 4) + 1
    cosines, sines = work, work + count
    for j in range(count):
        sines[j] = (4 * j - _quarter_turns(j, length) * length) / length * (math.pi / 2)
    fill_cosines_and_sines(cosines, sines, count)
    for j in range(count):
        c, s, quarters = cosines[j], sines[j], _quarter_turns(j, length)
        roots[2 * j], roots[2 * j + 1] = (c, -s) if quarters == 0 else (-s, -c) if quarters == 1 else (-c, s)
    for j in range(count, length // 2 + 1):
        real, imaginary = _entry(roots, length // 2 - j)
        roots[2 * j], roots[2 * j + 1] = -real, imaginary
    for j in range(length // 2 + 1, length):
        real, imaginary = _entry(roots, length - j)
        roots[2 * j], roots[2 * j + 1] = real, -imaginary


@inlined
def _quarter_turns(j: int, length: int) -> int:
    """`4 * j / length` rounded to even, for up to half a turn."""
    return 0 if 8 * j <= length else 1 if 8 * j < 3 * length else 2


@compiled
def _clear(x: _Planes, start: int, end: int) -> None:
    for at in range(start, end):
        x.real[at] = x.imaginary[at] = 0.0


@compiled
def fill_tables(task: int, scratch: Pointer, tables: Pointer, work: Pointer, length: int, padded: int) -> int:
    """`work` has room for `4 * padded` numbers."""
    _fill_roots(tables, padded, work)
    if padded == length:
        return 0
    spectrum, chirp = tables + 2 * padded, tables + 4 * padded
    _fill_roots(spectrum, 2 * length, work)  # They fit there, since `padded` is even.
    x, spare = _buffers(work, padded)
    _clear(x, length, padded)
    square = 0
    for j in range(length):
        real, imaginary = _entry(spectrum, square)
        chirp[2 * j], chirp[2 * j + 1] = real, imaginary
        mirror = _wrapped(padded - j, padded)
        x.real[j] = x.real[mirror] = real
        x.imaginary[j] = x.imaginary[mirror] = -imaginary
        square = _wrapped(square + 2 * j + 1, 2 * length)
    x, _ = _passes(x, spare, tables, padded, 1)
    for k in range(padded):
        spectrum[2 * k], spectrum[2 * k + 1] = x.real[k] / padded, x.imaginary[k] / padded
    return 0


@compiled
def _modulate(out: _Planes, x: _Planes, factors: Pointer, count: int, width: int, period: int) -> None:
    """Multiplies point k by factor k. With a `period`, it takes point `-k mod period` of `x`."""
    for k in range(count):
        factor, source = _entry(factors, k), (_wrapped(period - k, period) if period else k) * width
        for at in range(width):
            product = _times(x.real[source + at], x.imaginary[source + at], factor)
            out.real[k * width + at], out.imaginary[k * width + at] = product


@compiled
def _read(x: _Planes, frames: Frames, spectra: Spectra, top: int, width: int) -> None:
    """Interleaves `width` frames, and for a one-sided inverse lets each point stand for its mirror image too."""
    for index in range(width):
        for part in range(frames.parts):
            read_part((x.imaginary if part else x.real) + index, width, frames, top + index, part)
    if frames.parts == 1:
        for at in range(frames.points * width):
            x.imaginary[at] = 0.0
    for point in range(frames.points if spectra.parts == 1 else 0):
        has_mirror = point != 0 and 2 * point != frames.length
        for at in range(point * width, (point + 1) * width):
            x.real[at], x.imaginary[at] = (x.real[at] * 2, x.imaginary[at] * 2) if has_mirror else (x.real[at], 0.0)


@compiled
def _write(x: _Planes, spectra: Spectra, length: int, is_inverse: int, top: int, width: int) -> None:
    for index in range(width):
        spectrum = spectra.data + offset_at(spectra.strides, top + index)
        for k in range(spectra.bins):
            at = (_wrapped(length - k, length) if is_inverse else k) * width + index
            write(spectrum, spectra, k, 0, x.real[at])
            if spectra.parts == 2:
                write(spectrum, spectra, k, 1, x.imaginary[at])


@compiled
def transform(
    task: int,
    scratch: Pointer,
    frames: Frames,
    spectra: Spectra,
    tables: Pointer,
    is_inverse: int,
    padded: int,
    work: Pointer,
    plane: int,
    most_frames: int,
    share: int,
) -> int:
    """A task takes `share` frames, `most_frames` at a time, in four planes of `work` that are its own."""
    length, end = frames.length, min(frames.total, (task + 1) * share)
    for top in steps(task * share, end, most_frames):
        width = min(most_frames, end - top)
        x, spare = _buffers(work + task * 4 * plane, plane)
        _read(x, frames, spectra, top, width)
        _clear(x, frames.points * width, padded * width)
        if padded == length:
            x, spare = _passes(x, spare, tables, padded, width)
        else:
            spectrum, chirp = tables + 2 * padded, tables + 4 * padded
            _modulate(x, x, chirp, length, width, 0)
            x, spare = _passes(x, spare, tables, padded, width)
            _modulate(x, x, spectrum, padded, width, 0)
            spare, x = _passes(x, spare, tables, padded, width)
            _modulate(x, spare, chirp, length, width, padded)
        _write(x, spectra, length, is_inverse, top, width)
    return 0
