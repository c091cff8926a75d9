"""Version 2 of the Fourier transforms of docs/numerics.md. The last axis of an array holds a number's two parts."""

from fractions import Fraction
from functools import cache

import numpy as np

from tests.oracle.functions64 import cos, sin


def times(x, y):
    a, b, c, d = x[..., 0], x[..., 1], y[..., 0], y[..., 1]
    return np.stack([a * c - b * d, a * d + b * c], -1)


@cache
def root(j, n):
    q = round(Fraction(4 * j, n))
    a = (4 * j - q * n) / n * 1.5707963267948966
    c, s = cos(a), sin(a)
    return [(c, -s), (-s, -c), (-c, s), (s, c)][q % 4]


def roots(turns, n):
    return np.array([root(int(j) % n, n) for j in turns])


def prime_factors(n):
    p = next((p for p in range(2, n + 1) if n % p == 0), None)
    return [p, *prime_factors(n // p)] if p else []


def fft(x):
    n = x.shape[-2]
    if n == 1:
        return x
    p = prime_factors(n)[0]
    m, k, y = n // p, np.arange(n), [fft(x[..., r::p, :]) for r in range(p)]
    if p == 2:
        t = times(y[1], roots(k[:m], n))
        return np.concatenate([y[0] + t, y[0] - t], -2)
    total = y[0][..., k % m, :]
    for r in range(1, p):
        total = total + times(y[r][..., k % m, :], roots(r * k, n))
    return total


def bluestein(x):
    n = x.shape[-2]
    size, j = next(2**power for power in range(64) if 2**power >= 2 * n - 1), np.arange(n)
    c, u, v = roots(j * j, 2 * n), np.zeros((*x.shape[:-2], size, 2)), np.zeros((size, 2))
    u[..., j, :] = times(x, c)
    v[j] = v[-j % size] = c * [1, -1]
    z = fft(times(fft(u), fft(v) / size))
    return times(z[..., -j % size, :], c)


def transform(points, n, inverse, onesided):
    """`points` are those that are read."""
    x, k = np.zeros((*points.shape[:-2], n, 2)), np.arange(n)
    x[..., : points.shape[-2], : points.shape[-1]] = points
    if inverse and onesided:
        is_own_mirror = (k == 0) | (2 * k == n)
        x[..., is_own_mirror, 1] = 0
        x[..., ~is_own_mirror, :] *= 2
    y = bluestein(x) if max(prime_factors(n), default=1) > 31 else fft(x)
    if inverse:
        return ((y[..., -k % n, :] + 0.0) / n)[..., : 1 if onesided else 2]
    return (y + 0.0)[..., : n // 2 + 1 if onesided else n, :]
