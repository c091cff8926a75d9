"""Seeded random arrays, and rows of feeds."""

import numpy as np

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def rows(feeds, index):
    return {name: array[index] for name, array in feeds.items()}
