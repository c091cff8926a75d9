"""The Fourier transforms of docs/numerics.md."""

import numpy as np

from tests.oracle import fft
from tests.oracle.functions64 import cos, sin
from tests.oracle.products import matmul


def dft(x, length=None, axis=-2, inverse=0, onesided=0, numerics=1):
    points = np.moveaxis(x, int(axis), -2).astype(np.float64)
    is_real = inverse and onesided
    n = int(length) if length is not None else 2 * points.shape[-2] - 2 if is_real else points.shape[-2]
    points, count = points[..., : n // 2 + 1 if is_real else n, :], n // 2 + 1 if onesided and not inverse else n
    if numerics == 2:
        return np.moveaxis(fft.transform(points, n, inverse, onesided), -2, int(axis)).astype(x.dtype)
    angles = [turn * 6.283185307179586 / n for turn in range(n)]
    turns = [(cos(angle), sin(angle) if inverse else -sin(angle)) for angle in angles]
    rotations = np.array([[[c, s], [-s, c]] for c, s in turns])[:, : x.shape[-1]]
    table = rotations[np.outer(range(points.shape[-2]), range(count)) % n].swapaxes(1, 2).reshape(-1, 2 * count)
    if is_real:
        table[np.repeat([2 * j % n > 0 for j in range(points.shape[-2])], x.shape[-1])] *= 2
    y = matmul(points.reshape(-1, len(table)), table).reshape(*points.shape[:-2], count, 2)[..., : 1 if is_real else 2]
    return np.moveaxis(y / n if inverse else y, -2, int(axis)).astype(x.dtype)


def stft(x, step, window=None, length=None, onesided=1, numerics=1):
    n = int(length) if window is None else len(window)
    frames = np.stack([x[:, start : start + n] for start in range(0, x.shape[1] - n + 1, int(step))], 1)
    return dft(frames if window is None else frames * window[:, None], onesided=onesided, numerics=numerics)
