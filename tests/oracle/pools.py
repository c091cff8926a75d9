"""The pools of docs/numerics.md."""

import operator
from functools import reduce

import numpy as np

from tests.oracle.elementwise import each
from tests.oracle.functions import power
from tests.oracle.sums import collapse, exact_sum, highest, index_of, mean
from tests.oracle.windows import Windows

F = np.float32


def _total(taps):
    return reduce(operator.add, taps, F(0))


def _lp_norm(add, taps, p):
    s = add(each(power, np.abs(taps), F(p)))
    return np.sqrt(s) if p == 2 else power(s, 1 / F(p))


def max_pool(x, storage_order=0, **geometry):
    windows = Windows(x.shape[2:], **geometry)
    values = np.empty((*x.shape[:2], *windows.shape), x.dtype)
    indices = np.full(values.shape, -1, np.int64)
    for n, c, *position in np.ndindex(values.shape):
        taps = [tap for tap in windows.taps(position) if windows.on_input(tap)]
        seen = np.array([x[n, c, *tap] for tap in taps], x.dtype)
        values[n, c, *position] = highest(seen)
        if taps:
            within = np.ravel_multi_index(taps[index_of(highest, seen)], x.shape[2:], order="CF"[storage_order])
            indices[n, c, *position] = (n * x.shape[1] + c) * x[n, c].size + within
    return [values, indices]


def average_pool(x, count_include_pad=0, **geometry):
    windows = Windows(x.shape[2:], **geometry)
    counts = windows.on_input_or_pads if count_include_pad else windows.on_input
    y = np.empty((*x.shape[:2], *windows.shape), F)
    for n, c, *position in np.ndindex(y.shape):
        count = max(1, sum(map(counts, windows.taps(position))))
        y[n, c, *position] = _total(windows.read(x[n, c], position, 0)) / F(count)
    return y


def lp_pool(x, p=2, **geometry):
    windows = Windows(x.shape[2:], **geometry)
    y = np.empty((*x.shape[:2], *windows.shape), F)
    for n, c, *position in np.ndindex(y.shape):
        y[n, c, *position] = _lp_norm(_total, windows.read(x[n, c], position, 0), p)
    return y


def global_max_pool(x):
    return collapse(highest, x, range(2, x.ndim))


def global_average_pool(x):
    return collapse(mean, x, range(2, x.ndim))


def global_lp_pool(x, p=2):
    return collapse(lambda plane: _lp_norm(exact_sum, plane, p), x, range(2, x.ndim))
