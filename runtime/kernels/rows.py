"""Softmax and normalisation of dense rows, each row finished while it is in cache.

They perform exactly the roundings of the decompositions in `operators/normalisation.py`.
"""

from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.maths.exponential import exp
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, store
from atc_det.runtime.kernels.native.primitives import LANES, Pointer, Vec
from atc_det.runtime.kernels.native.simd import splat, sqrt, where
from atc_det.runtime.kernels.program import run_program
from atc_det.runtime.kernels.reduction import Reducer, load_padded, merge_lanes, sum_row


class Rows(NamedTuple):
    source: Pointer
    out: Pointer
    epilogue: Pointer
    total: int
    length: int
    share: int


@inlined
def _larger(a: Vec, b: Vec) -> Vec:
    """May drop a NaN or pick either zero. Softmax shows neither: the NaN reaches the sum, and exp(-0) is exp(0)."""
    return where(a > b, a, b)


@inlined
def _row_maximum(x: Pointer, length: int) -> Vec:
    lowest = largest = splat(-np.inf, x)
    for at in range(0, length, LANES):
        largest = _larger(largest, load_padded(x + at, length - at, lowest))
    return merge_lanes(_larger, largest)


@inlined
def _finish_rows(rows: Rows, scratch: Pointer, top: int, bottom: int) -> None:
    run_program(rows.epilogue, scratch, top, bottom - top, 0, rows.length, rows.out + top * rows.length, rows.length)


@compiled
def softmax_row(summation: Reducer, out: Pointer, x: Pointer, length: int) -> None:
    largest = _row_maximum(x, length)
    for at in range(0, length, LANES):
        store(out + at, exp(load(x + at, length - at) - largest), length - at)
    total = sum_row(summation, out, length)
    for at in range(0, length, LANES):
        store(out + at, load(out + at, length - at) / total, length - at)


@compiled
def softmax(task: int, scratch: Pointer, rows: Rows, summation: Reducer) -> int:
    top, bottom, length = task * rows.share, min(rows.total, (task + 1) * rows.share), rows.length
    for row in range(top, bottom):
        softmax_row(summation, rows.out + row * length, rows.source + row * length, length)
    _finish_rows(rows, scratch, top, bottom)
    return 0


@compiled
def standardise(task: int, scratch: Pointer, rows: Rows, summation: Reducer, epsilon: Pointer, centres: int) -> int:
    top, bottom, length = task * rows.share, min(rows.total, (task + 1) * rows.share), rows.length
    for row in range(top, bottom):
        x, out = rows.source + row * length, rows.out + row * length
        mean = sum_row(summation, x, length) / length if centres else splat(0, x)
        for at in range(0, length, LANES):
            deviation = load(x + at, length - at) - mean
            store(out + at, deviation * deviation, length - at)
        spread = sqrt(sum_row(summation, out, length) / length + epsilon[0])
        for at in range(0, length, LANES):
            store(out + at, (load(x + at, length - at) - mean) / spread, length - at)
    _finish_rows(rows, scratch, top, bottom)
    return 0
