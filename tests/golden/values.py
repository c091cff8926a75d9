"""Inputs on which processors and floating-point modes are likeliest to disagree."""

import ml_dtypes
import numpy as np


def corners(dtype):
    """Signed zeros, subnormals, the type's ends, infinities, ties, and NaNs with either sign and with a payload."""
    limits = ml_dtypes.finfo(dtype)
    tiny, normal = float(limits.smallest_subnormal), float(limits.smallest_normal)
    sizes = [0, tiny, 3 * tiny, normal - tiny, normal, 0.5, 1, 1.5, 2, 2.5, 3, float(limits.max), np.inf, np.nan]
    values = np.array([*sizes, *(-float(size) for size in sizes), np.inf]).astype(dtype)
    values.view(f"u{values.itemsize}")[-1] += 1  # A signalling NaN.
    return values


def floats(random, dtype):
    """The corners, then values near 1, values up to where `exp` overflows, and any bit patterns."""
    size = np.dtype(dtype).itemsize
    reach = 1.2 * np.log(float(ml_dtypes.finfo(dtype).max))
    ordinary = [random.uniform(-1, 1, 80), random.normal(0, 4, 80), random.uniform(-reach, reach, 80)]
    patterns = np.frombuffer(random.bytes(80 * size), dtype)
    return np.concatenate([corners(dtype), np.concatenate(ordinary).astype(dtype), patterns])


def whole_corners(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, limits.max]
    return np.array([value for value in values if value >= limits.min], dtype)


def hard_sums(dtype):
    """Rows of 40 terms. In float32 they take each of the exact sum's three paths."""
    limits = np.finfo(dtype)
    half, tiny, most = float(limits.eps) / 2, float(limits.smallest_subnormal), float(limits.max)
    settled_by_the_bound = [[0.1, 0.2, 0.7, 5]]
    exact_in_float64 = [[1, half], [1, 3 * half], [3, -3], [tiny, tiny, 3 * tiny]]
    for_the_accumulator = [[1, half, 2.0**-100], [1, half, -tiny], [2.0**90, 0.1, -(2.0**90)], [most, most, -most, 1]]
    special = [[most, most], [np.inf, 1], [np.inf, -np.inf], [np.nan, 1], [-0.0]]
    cases = settled_by_the_bound + exact_in_float64 + for_the_accumulator + special
    rows = np.full((len(cases), 40), -0.0, dtype)
    for row, terms in zip(rows, cases, strict=True):
        row[: 11 * len(terms) : 11] = terms
    return rows
