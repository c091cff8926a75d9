"""Feeds for a model whose user gave none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.element_types import from_runtime
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.graph import ValueInfo

_OPEN_SIZE = 64


def sample_feeds(inputs: Sequence[ValueInfo]) -> dict[str, NDArray[Any]]:
    """One sample, with an empty KV cache and other open axes of 64. Floats are seeded noise, and the rest are ones."""
    random, feeds = np.random.RandomState(0), {}
    for value in inputs:
        if value.dtype is None or value.shape is None:
            raise AtcError(
                Code.MISSING_OPTION, f"Cannot make up {value.name!r}, which is {value}. Add --input=FILE.npz."
            )
        open_size = 0 if value.name.startswith("past") else _OPEN_SIZE
        shape = [size if isinstance(size, int) else open_size if axis else 1 for axis, size in enumerate(value.shape)]
        dtype = from_runtime(np.empty(0, value.dtype)).dtype
        feeds[value.name] = (np.ones(shape) if dtype.kind in "biu" else random.uniform(-1, 1, shape)).astype(dtype)
    return feeds
