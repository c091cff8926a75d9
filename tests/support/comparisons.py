"""Compares results."""

import numpy as np


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected.astype(np.float64))


def assert_same_bytes(actual, expected):
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same_bytes(*pair)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        as_bytes = (np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, -1) for array in (actual, expected))
        wrong = np.flatnonzero(np.not_equal(*as_bytes).any(axis=1))
        raise AssertionError(
            f"{len(wrong)} of {actual.size} elements differ; "
            f"at {wrong[0]}: {actual.flat[wrong[0]]!r}, not {expected.flat[wrong[0]]!r}"
        )
