"""Softmax and the norms of docs/numerics.md."""

import numpy as np

from tests.oracle.elementwise import each
from tests.oracle.functions import power
from tests.oracle.sums import collapse, exact_sum, highest, index_of, mean, transform
from tests.oracle.widths import exp, log1p

F = np.float32


def _softmax(x):
    e = each(exp, x - highest(x))
    return e / exact_sum(e)


def _log_softmax(x):
    e = each(exp, x - highest(x))
    e[index_of(highest, x)] = 0
    return (x - highest(x)) - log1p(exact_sum(e))


def _hardmax(x):
    return np.arange(x.size) == index_of(highest, x)


SOFTMAXES = {"Softmax": _softmax, "LogSoftmax": _log_softmax, "Hardmax": _hardmax}


def _axes_from(axis, x):
    return range(axis % x.ndim, x.ndim)


def softmax(op_type, opset, x, axis=None):
    if opset < 13:
        return transform(SOFTMAXES[op_type], x, _axes_from(1 if axis is None else axis, x))
    return transform(SOFTMAXES[op_type], x, [-1 if axis is None else axis])


def _moments(x, axes):
    centre = collapse(mean, x, axes)
    d = x - centre
    return centre, d, collapse(mean, d * d, axes)


def _by_channel(values, x):
    return values.reshape(-1, *[1] * (x.ndim - 2))


def layer_normalization(x, scale, bias=None, axis=-1, epsilon=1e-5):
    centre, d, v = _moments(x, _axes_from(axis, x))
    scaled = d / np.sqrt(v + F(epsilon)) * scale
    return [scaled if bias is None else scaled + bias, centre, 1 / np.sqrt(v + F(epsilon))]


def group_normalization(x, scale, bias, num_groups, epsilon=1e-5):
    _, d, v = _moments(x.reshape(len(x), num_groups, -1), [2])
    return (d / np.sqrt(v + F(epsilon))).reshape(x.shape) * _by_channel(scale, x) + _by_channel(bias, x)


def instance_normalization(x, scale, bias, epsilon=1e-5):
    return group_normalization(x, scale, bias, x.shape[1], epsilon)


def rms_normalization(x, scale, axis=-1, epsilon=1e-5):
    return x / np.sqrt(collapse(mean, x * x, _axes_from(axis, x)) + F(epsilon)) * scale


def mean_variance_normalization(x, axes=(0, 2, 3)):
    _, d, v = _moments(x, axes)
    return d / (np.sqrt(v) + F(1e-9))  # The epsilon of the operator's function body.


def batch_normalization(x, *statistics, epsilon=1e-5):
    scale, bias, centre, variance = (_by_channel(values, x) for values in statistics)
    return (x - centre) * (scale / np.sqrt(variance + F(epsilon))) + bias


def lp_normalization(x, axis=-1, p=2):
    norm = collapse(exact_sum, abs(x), [axis]) if p == 1 else np.sqrt(collapse(exact_sum, x * x, [axis]))
    return np.where(norm == 0, F(0), x / norm)


def lrn(x, size, alpha=1e-4, beta=0.75, bias=1.0):
    s = np.zeros(x.shape, F)
    for channel in range(x.shape[1]):
        for other in range(max(0, channel - (size - 1) // 2), min(x.shape[1], channel + size // 2 + 1)):
            s[:, channel] += x[:, other] * x[:, other]
    return x / each(power, s / F(size) * F(alpha) + F(bias), F(beta))
