"""Measures a float32 function against a float64 reference, on some or all float32 values."""

import numpy as np

CHUNK = 1 << 16


def from_bits(patterns):
    return np.asarray(patterns).astype(np.uint32).view(np.float32)


def worst_float32_error(function, reference, batches):
    """The largest error in ULP, and the arguments that have it."""
    worst = 0.0, ()
    for arguments in batches:
        true = reference(*(x.astype(np.float64) for x in arguments))
        actual = function(*arguments).astype(np.float64)
        unexpected_nan = np.isnan(actual) != np.isnan(true)
        # Infinity counts as the number after the largest float32.
        true, actual = np.clip(true, -(2.0**128), 2.0**128), np.clip(actual, -(2.0**128), 2.0**128)
        spacing = np.ldexp(1.0, np.frexp(np.clip(abs(true), 2.0**-126, 2.0**127))[1] - 24)
        errors = np.where(unexpected_nan, np.inf, np.where(np.isnan(true), 0, abs(actual - true) / spacing))
        index = errors.argmax()
        worst = max(worst, (float(errors[index]), tuple(float(x[index]) for x in arguments)))
    return worst


def every_float32(stride):
    for start in range(0, 2**32, stride * CHUNK):
        yield [from_bits(np.arange(start, min(start + stride * CHUNK, 2**32), stride))]
