"""The Fourier transforms in each numerics version. They are in float64, whose results show every rounding."""

import numpy as np


def _transforms(b, lengths):
    def feed(*shape):
        return b.normal_feed(*shape, dtype=np.float64)

    real, pairs = feed(1, 70, 1), feed(18, 40, 2)
    for length in lengths:
        b.node("DFT", real, length, onesided=1)
        b.node("DFT", pairs, length)
        b.node("DFT", pairs, length, inverse=1)
        b.node("DFT", pairs, length, inverse=1, onesided=1)
    b.node("DFT", pairs, "", 0)
    b.node("STFT", real, 3, b.normal(20, dtype=np.float64))
    b.node("DFT", b.feed([[[0.0], [-0.0], [5e-324]], [[1], [np.inf], [1]], [[1e308], [1e308], [-1]]]))


def direct_fourier(b):
    _transforms(b, [1, 12, 37])


def fast_fourier(b):
    _transforms(b, [1, 2, 37, 62, 64, 74, 360, 29 * 23, 19 * 17, 13 * 11 * 7])
    b.node("STFT", b.normal_feed(2, 900, 1), 160, b.normal(400))
