"""The operators of docs/numerics.md that rank elements."""

import builtins

import numpy as np

from tests.oracle.sums import transform


def _rank(value):
    return (1, 0) if np.isnan(value) else (0, value)


def top_k(x, k, axis=-1, largest=1, sorted=1):
    def order(places):  # Python's sort is stable, in reverse too.
        return np.array(builtins.sorted(range(len(places)), key=lambda i: _rank(x.flat[places[i]]), reverse=largest))

    indices = transform(order, np.arange(x.size).reshape(x.shape), [axis]).take(np.arange(k[0]), axis)
    return [np.take_along_axis(x, indices, axis), indices]


def unique(x, axis=None, sorted=1):
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    keys = [tuple(map(_rank, np.ravel(part))) for part in np.moveaxis(x, axis, 0)]
    distinct = builtins.sorted(set(keys)) if sorted else list(dict.fromkeys(keys))
    first = np.int64([*map(keys.index, distinct)])
    return [x.take(first, axis), first, np.int64([*map(distinct.index, keys)]), np.int64([*map(keys.count, distinct)])]


def _overlap(kept, box):
    sides = np.maximum(np.minimum(kept[1], box[1]) - np.maximum(kept[0], box[0]), 0)
    shared = sides.prod()
    return shared / ((kept[1] - kept[0]).prod() + (box[1] - box[0]).prod() - shared)


def non_max_suppression(boxes, scores, limit=0, iou_threshold=0, score_threshold=None, center_point_box=0):
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second * 0.5, first + second * 0.5
    corners = np.stack([np.minimum(first, second), np.maximum(first, second)], -2)
    selected = []
    for n, c in np.ndindex(scores.shape[:2]):
        passing = ~np.isnan(scores[n, c]) if score_threshold is None else scores[n, c] > score_threshold
        kept = []
        for _, box in sorted((-scores[n, c, box], box) for box in np.flatnonzero(passing)):
            if len(kept) < limit and not any(_overlap(corners[n, k], corners[n, box]) > iou_threshold for k in kept):
                kept.append(box)
        selected += [(n, c, box) for box in kept]
    return np.int64(selected).reshape(-1, 3)
