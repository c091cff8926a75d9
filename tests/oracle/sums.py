"""The correctly rounded sum, and the reductions of docs/numerics.md. Each is a function of one vector of terms."""

import math
import operator
from fractions import Fraction
from functools import reduce
from itertools import accumulate

import numpy as np

from tests.oracle.elementwise import each, maximum, minimum, wrap
from tests.oracle.ieee import round32, round64
from tests.oracle.widths import exp, log


def exact_sum(x):
    if x.dtype.kind != "f":
        return wrap(sum(x.tolist()), x.dtype)
    if not np.isfinite(x).all():
        return x.dtype.type(sum(x[~np.isfinite(x)].tolist()))
    return (round32 if x.dtype == np.float32 else round64)(sum(map(Fraction, x.tolist())))


def mean(x, add=exact_sum):
    if x.dtype.kind == "f":
        return add(x) / x.dtype.type(x.size)
    return math.trunc(Fraction(int(add(x.astype(x.dtype.kind + "8"))), x.size)) if x.size else 0


def highest(x):
    return reduce(maximum, x, x.dtype.type(_limits(x.dtype)[0]))


def lowest(x):
    return reduce(minimum, x, x.dtype.type(_limits(x.dtype)[1]))


def _limits(dtype):
    if dtype.kind == "b":
        return False, True
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def index_of(extreme, x, last=False):
    found = np.flatnonzero(np.isnan(x) if np.isnan(x).any() else x == extreme(x))
    return found[-1 if last else 0]


def _log_sum_exp(x, add):
    m = highest(x) if np.isfinite(highest(x)) else x.dtype.type(0)
    return log(add(each(exp, x - m))) + m


# `add` is SUM, or what stands for it when there is no axis to reduce.
REDUCTIONS = {
    "ReduceSum": lambda x, add: add(x),
    "ReduceMean": mean,
    "ReduceL1": lambda x, add: add(abs(x)),
    "ReduceSumSquare": lambda x, add: add(x * x),
    "ReduceL2": lambda x, add: np.sqrt(add(x * x)),
    "ReduceLogSum": lambda x, add: log(add(x)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceProd": lambda x, _: reduce(operator.mul, x, x.dtype.type(1)),
    "ReduceMax": lambda x, _: highest(x),
    "ReduceMin": lambda x, _: lowest(x),
}


def _vectors(x, axes):
    """For each position along the other axes, the index of the elements along `axes`."""
    axes = [axis % x.ndim for axis in axes]
    for position in np.ndindex(*(1 if axis in axes else size for axis, size in enumerate(x.shape))):
        yield position, tuple(slice(None) if axis in axes else index for axis, index in enumerate(position))


def collapse(function, x, axes, keepdims=1, dtype=None):
    """Replaces each vector along `axes`, taken in row-major order, with the number that `function` gives."""
    axes = tuple(int(axis) % x.ndim for axis in axes)
    result = np.empty([1 if axis in axes else size for axis, size in enumerate(x.shape)], dtype or x.dtype)
    for position, index in _vectors(x, axes):
        result[position] = function(np.ravel(x[index]))
    return result if keepdims else result.squeeze(axes)


def transform(function, x, axes):
    """Replaces each vector along `axes`, taken in row-major order, with the vector that `function` gives."""
    result = np.empty(x.shape, x.dtype)
    for _, index in _vectors(x, axes):
        result[index] = function(np.ravel(x[index])).reshape(x[index].shape)
    return result


def reduction(op_type, x, axes=None, keepdims=1, noop_with_empty_axes=0):
    if axes is None or len(axes) == 0:
        axes = [] if noop_with_empty_axes else range(x.ndim)
    add = exact_sum if len(axes) else operator.itemgetter(0)
    return collapse(lambda vector: REDUCTIONS[op_type](vector, add), x, axes, keepdims)


def arg_extreme(extreme, x, axis=0, keepdims=1, select_last_index=0):
    return collapse(lambda vector: index_of(extreme, vector, select_last_index), x, [axis], keepdims, np.int64)


def running(ufunc, x, axis, exclusive=0, reverse=0):
    def scan(vector):
        step = -1 if reverse else 1
        totals = list(accumulate(vector[::step], ufunc, initial=x.dtype.type(ufunc.identity)))
        return np.array(totals[:-1] if exclusive else totals[1:], x.dtype)[::step]

    return transform(scan, x, [int(axis)])
