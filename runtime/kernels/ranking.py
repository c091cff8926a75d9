"""TopK's selection and NonMaxSuppression's greedy pass. Ties go to the lowest index."""

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, SORTED_SHARE, Function, Pointer, Suppression
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, stack
from atc_det.runtime.kernels.native.primitives import Scalar, Vec
from atc_det.runtime.kernels.native.simd import any_lane, bits, convert, fabs, where

_HIGHEST, _NAN_KEY = 2**63 - 1, 0x7FF8 << 48
_DIGIT_BITS = 8
_RADIX = 1 << _DIGIT_BITS
# Below this many results, a heap is faster than clearing a radix sort's counts.
_FEWEST_SORTED = 24


@inlined
def float_key(x: Vec) -> Vec:
    """An int64 that sorts as the float does. The zeros tie, and NaN is the highest."""
    size = bits(fabs(convert(x, np.float64)))
    return where(x != x, _NAN_KEY, where(x < 0, -size, size))


@inlined
def _is_worse(keys: Pointer, a: int, b: int) -> bool:
    return bool((keys[a] < keys[b]) | ((keys[a] == keys[b]) & (a > b)))


@inlined
def _is_better(keys: Pointer, a: int, b: int) -> bool:
    return _is_worse(keys, b, a)


@inlined
def _sink(is_above: Function, keys: Pointer, heap: Pointer, size: int, place: int, item: int) -> None:
    """Puts `item` at `place` or below."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += is_above(keys, heap[min(child + 1, size - 1)], heap[child])
        if not is_above(keys, heap[child], item):
            break
        heap[place], place = heap[child], child
    heap[place] = item


@inlined
def _select_by_heap(heap: Pointer, keys: Pointer, length: int, k: int) -> None:
    for index in range(k - 1, -1, -1):
        _sink(_is_worse, keys, heap, k, index, index)
    worst = keys[heap[0]]
    for first in range(k, length, LANES):
        if first + LANES > length or any_lane(load(keys + first) > worst):
            for index in range(first, min(first + LANES, length)):
                if keys[index] > worst:
                    _sink(_is_worse, keys, heap, k, 0, index)
                    worst = keys[heap[0]]
    for size in range(k - 1, 0, -1):
        last, heap[size] = heap[size], heap[0]
        _sink(_is_worse, keys, heap, size, 0, last)


@inlined
def _digit(key: int, shift: int) -> int:
    """Lower for a higher key."""
    return ((key ^ _HIGHEST) >> shift) & (_RADIX - 1)


@inlined
def _select_by_sorting(out: Pointer, keys: Pointer, length: int, k: int, spare: Pointer) -> None:
    """A radix sort from the lowest digit up, which is stable. It skips bits in which all the keys agree."""
    order, next_order, starts = spare, spare + length, stack(np.int64, _RADIX)
    varying = shift = 0
    for index in range(length):
        order[index] = index
        varying |= keys[index] ^ keys[0]
    while shift < 64:
        if not (varying >> shift) & 1:
            shift += 1
            continue
        for digit in range(_RADIX):
            starts[digit] = 0
        for index in range(length):
            starts[_digit(keys[index], shift)] += 1
        total = 0
        for digit in range(_RADIX):
            starts[digit], total = total, total + starts[digit]
        for place in range(length):
            index = order[place]
            digit = _digit(keys[index], shift)
            start = starts[digit]
            next_order[start], starts[digit] = index, start + 1
        order, next_order, shift = next_order, order, shift + _DIGIT_BITS
    for index in range(k):
        out[index] = order[index]


@compiled
def top_k(
    task: int, scratch: Pointer, out: Pointer, data: Pointer, rows: int, length: int, k: int, share: int, spare: Pointer
) -> int:
    """The indices of each row's k highest keys, the highest first. k is at least 1.

    Where rows are sorted whole, `spare` has room for two of them for each task.
    """
    for row in range(task * share, min(rows, (task + 1) * share)):
        if k >= _FEWEST_SORTED and length <= SORTED_SHARE * k:
            _select_by_sorting(out + row * k, data + row * length, length, k, spare + 2 * task * length)
        else:
            _select_by_heap(out + row * k, data + row * length, length, k)
    return 0


@inlined
def _overlap(a: Pointer, b: Pointer) -> float:
    """Intersection over union, in the boxes' own type."""
    height, width = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if not (height > 0 and width > 0):
        return 0.0
    shared = height * width
    return float(shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared))


@inlined
def _ends(a: Scalar, b: Scalar, is_centred: int) -> tuple[Scalar, Scalar]:
    """A box's low and high end along one axis. A NaN becomes both."""
    if is_centred:
        return a - b * np.float32(0.5), a + b * np.float32(0.5)
    return a if a < b or a != a else b, a if a > b or a != a else b


@compiled
def suppress(task: int, scratch: Pointer, work: Suppression) -> int:
    """A task takes one class. Its candidates wait in a heap, since most of them are never looked at."""
    boxes = work.boxes + 4 * work.length * split_index(task, work.classes)[0]
    scores, heap = work.scores + task * work.length, work.heaps + task * work.length
    kept, corners = work.kept + task * work.limit, work.corners + 4 * task * work.limit
    most_overlap, least_score = work.thresholds[0], work.thresholds[1]
    size = count = 0
    for box in range(work.length):
        heap[size] = box
        size += scores[box] > least_score if work.has_least_score else scores[box] == scores[box]
    for place in range(size // 2 - 1, -1, -1):
        _sink(_is_better, scores, heap, size, place, heap[place])
    while size > 0 and count < work.limit:
        box, own, size = heap[0], corners + 4 * count, size - 1
        _sink(_is_better, scores, heap, size, 0, heap[size])
        for axis in range(2):
            own[axis], own[axis + 2] = _ends(boxes[4 * box + axis], boxes[4 * box + axis + 2], work.is_centred)
        earlier = 0
        while earlier < count and not _overlap(corners + 4 * earlier, own) > most_overlap:
            earlier += 1
        kept[count] = box
        count += earlier == count
    work.counts[task] = count
    return 0
