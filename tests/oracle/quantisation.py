"""The quantised operators of docs/numerics.md."""

import numpy as np

from tests.oracle.products import conv


def _quantise(x, zero):
    limits = np.iinfo(zero.dtype)
    shifted = np.rint(np.float64(x)) + zero
    return np.where(np.isnan(x), 0, shifted.clip(limits.min, limits.max)).astype(zero.dtype)


def _spread(values, x, axis, block_size=0):
    if block_size:
        return values.take(np.arange(x.shape[axis]) // block_size, axis)
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim else values


def quantize_linear(x, scale, zero=None, axis=1, block_size=0):
    zero = np.zeros(scale.shape, np.uint8) if zero is None else zero
    return _quantise(x / _spread(scale, x, axis, block_size), _spread(zero, x, axis, block_size))


def _centre(x, zero):
    return x.astype(np.int32) if zero is None else x.astype(np.int32) - zero.astype(np.int32)


def dequantize_linear(x, scale, zero=None, axis=1, block_size=0):
    centred = _centre(x, zero if zero is None else _spread(zero, x, axis, block_size))
    return (centred.astype(np.float32) * _spread(scale, x, axis, block_size)).astype(scale.dtype)


def dynamic_quantize_linear(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / 255 or np.float32(1)
    zero = _quantise(-low / scale, np.uint8(0))
    return [_quantise(x / scale, zero), scale, zero]


def _by_row(values):
    return values[:, None] if values is not None and values.ndim == 1 else values


def matmul_integer(a, b, a_zero=None, b_zero=None):
    return _centre(a, _by_row(a_zero)) @ _centre(b, b_zero)


def conv_integer(x, w, x_zero=None, w_zero=None, **geometry):
    return conv(_centre(x, x_zero), _centre(w, w_zero if w_zero is None else _spread(w_zero, w, 0)), **geometry)


def qlinear_matmul(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero):
    total = matmul_integer(a, b, a_zero, b_zero)
    return _quantise(total.astype(np.float32) * (_by_row(a_scale) * b_scale / scale), zero)


def qlinear_conv(x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias=None, **geometry):
    total = conv_integer(x, w, x_zero, w_zero, bias=bias, **geometry)
    return _quantise(total.astype(np.float32) * (x_scale * _spread(w_scale, total, 1) / scale), zero)
