"""Memory checks for the operators that run in Python. A segment is checked as a whole, from its plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from atc_det.runtime.system.memory_limit import check_memory

# Sorting keeps about eight words for each element.
_SORTING_BYTES = 64


def check_host_memory(name: str, inputs: Sequence[Any]) -> None:
    """`name` is the operator's. The others only pass on what they are given, or run subgraphs."""
    match name:
        case "NonZero":
            check_memory(16 * inputs[0].ndim * int(np.count_nonzero(inputs[0])))
        case "Compress":
            check_memory(inputs[0].nbytes + 8 * inputs[1].size)
        case "Unique" | "NonMaxSuppression":
            check_memory(_SORTING_BYTES * max(np.size(x) for x in inputs))
        case "ConcatFromSequence":
            check_memory(sum(item.nbytes for item in inputs[0]))
