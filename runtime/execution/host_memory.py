"""Memory checks for the operators that run in Python. A segment is checked as a whole, from its plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from atc_det.runtime.ir.graph import Node
from atc_det.runtime.system.memory_limit import check_memory

# Python's own objects for one array that is kept.
_ARRAY_BYTES = 256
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


class Iterations:
    """What a Loop or Scan keeps from its iterations, and will stack at its end. It may be one array, many times."""

    def __init__(self, node: Node) -> None:
        self._scanned_inputs = node.attributes.get("num_scan_inputs", 1)
        self._stacked = self._claimed = 0

    def add(self, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        """A result is carried to the next iteration, or kept. A Loop's counter is the one input that none becomes."""
        kept = results[len(inputs) - self._scanned_inputs :]
        check_memory(_ARRAY_BYTES * (1 + len(kept)))
        self._stacked += sum(getattr(x, "nbytes", 0) for x in kept)
        if self._stacked > self._claimed + self._claimed // 16:
            check_memory(self._stacked + self._stacked // 16)
            self._claimed = self._stacked
