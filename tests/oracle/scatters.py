"""The scatters of docs/numerics.md."""

import operator
from functools import reduce

import numpy as np

from tests.oracle.sums import exact_sum, highest, lowest

_REDUCTIONS = {
    "none": operator.itemgetter(-1),
    "add": lambda terms: terms.any() if terms.dtype == bool else exact_sum(terms),
    "mul": lambda terms: reduce(operator.mul, terms),
    "max": highest,
    "min": lowest,
}


def _scatter(x, places, updates, reduction="none"):
    """`places` holds a flat index into `x` for each update."""
    y = x.flatten()
    for place in set(places.flat):
        y[place] = _REDUCTIONS[reduction](np.append(y[place], updates.ravel()[places.ravel() == place]))
    return y.reshape(x.shape)


def _places(x):
    return np.arange(x.size).reshape(x.shape)


def scatter_elements(x, indices, updates, axis=0, reduction="none"):
    index = list(np.indices(indices.shape))
    index[axis] = indices
    return _scatter(x, _places(x)[*index], updates, reduction)


def scatter_nd(x, indices, updates, reduction="none"):
    return _scatter(x, _places(x)[*np.moveaxis(indices, -1, 0)], updates, reduction)


def tensor_scatter(cache, update, starts=None, axis=-2, mode="linear"):
    index = list(np.indices(update.shape))
    index[axis] = index[axis] + (0 if starts is None else starts[index[0]])
    if mode == "circular":
        index[axis] %= cache.shape[axis]
    return _scatter(cache, _places(cache)[*index], update)


def max_unpool(x, indices, kernel_shape, strides, pads):
    sizes = (np.array(x.shape[2:]) - 1) * strides + kernel_shape - np.reshape(pads, (2, -1)).sum(0)
    return _scatter(np.zeros((*x.shape[:2], *sizes), x.dtype), indices, x)


def one_hot(indices, depth, values, axis=-1):
    indices, classes = indices.astype(np.int64)[..., None], np.arange(int(depth))
    return np.moveaxis(np.where((indices == classes) | (indices == classes - len(classes)), *values[::-1]), -1, axis)
