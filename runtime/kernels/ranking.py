"""TopK's selection and NonMaxSuppression's greedy pass. Ties go to the lowest index."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import bits, convert, where

_HIGHEST = 2**63 - 1


@inlined
def float_key(x: Vec) -> Vec:
    """An int64 that sorts as the float does. The zeros tie, and NaN is the highest."""
    pattern = bits(convert(x, np.float64) + 0.0)
    return where(x != x, _HIGHEST, where(pattern < 0, pattern ^ _HIGHEST, pattern))


@inlined
def _is_worse(keys: Pointer, a: int, b: int) -> bool:
    return bool(keys[a] < keys[b] or (keys[a] == keys[b] and a > b))


@inlined
def _sink(keys: Pointer, heap: Pointer, size: int, place: int, item: int) -> None:
    """Puts `item` at `place` or below, in a heap whose root is the worst."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _is_worse(keys, heap[child + 1], heap[child]):
            child += 1
        if not _is_worse(keys, heap[child], item):
            break
        heap[place], place = heap[child], child
    heap[place] = item


@compiled
def top_k(task: int, scratch: Pointer, out: Pointer, data: Pointer, rows: int, length: int, k: int, share: int) -> int:
    """The indices of each row's k highest keys, the highest first. k is at least 1."""
    for row in range(task * share, min(rows, (task + 1) * share)):
        keys, heap = data + row * length, out + row * k
        for index in range(k - 1, -1, -1):
            _sink(keys, heap, k, index, index)
        for index in range(k, length):
            if keys[index] > keys[heap[0]]:
                _sink(keys, heap, k, 0, index)
        for size in range(k - 1, 0, -1):
            last, heap[size] = heap[size], heap[0]
            _sink(keys, heap, size, 0, last)
    return 0


@inlined
def _overlap(a: Pointer, b: Pointer) -> float:
    """Intersection over union, in the boxes' own type."""
    height, width = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if not (height > 0 and width > 0):
        return 0.0
    shared = height * width
    return float(shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared))


@compiled
def suppress(
    task: int, scratch: Pointer, kept: Pointer, boxes: Pointer, starts: Pointer, limit: int, threshold: Pointer
) -> int:
    """A task takes one class's boxes, best first, as (low, low, high, high). It lists those kept, then -1s."""
    first, end, count = starts[task], starts[task + 1], 0
    for box in range(first, end):
        kept[box] = -1
        is_kept, earlier = count < limit, 0
        while is_kept and earlier < count:
            is_kept = not _overlap(boxes + 4 * kept[first + earlier], boxes + 4 * box) > threshold[0]
            earlier += 1
        if is_kept:
            kept[first + count] = box
            count += 1
    return 0
