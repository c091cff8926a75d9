"""Pooling over regions that the data names, with the lanes across channels. Geometry is in float64."""

import math

import numpy as np

from atc_det.runtime.kernels.formulas import maximum
from atc_det.runtime.kernels.interface.abi import LANES, Pointer, Regions
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load, store
from atc_det.runtime.kernels.native.simd import splat

# A box further out than this is taken for a fault in the data.
_FARTHEST = 2.0**20


@inlined
def _is_valid(box: Pointer, images: int) -> bool:
    is_near = (
        abs(box[1]) < _FARTHEST and abs(box[2]) < _FARTHEST and abs(box[3]) < _FARTHEST and abs(box[4]) < _FARTHEST
    )
    return bool(is_near and 0 <= box[0] < images)


@inlined
def _neighbours(place: float, size: int) -> tuple[int, int, float]:
    """The pixels on either side, and the weight of the second."""
    place = min(max(place, 0.0), size - 1.0)
    low = int(place)
    return low, min(low + 1, size - 1), place - low


@compiled
def align(task: int, scratch: Pointer, regions: Regions, samples: int, at_least_one: int, takes_maximum: int) -> int:
    images, height, width, channels = regions.sizes
    index, down = split_index(task, regions.bins_down)
    box = regions.boxes + 5 * index
    if not _is_valid(box, images):
        return 1
    image, least = regions.images + int(box[0]) * height * width * channels, 1.0 if at_least_one else -np.inf
    bin_height, bin_width = (
        max(box[4] - box[2], least) / regions.bins_down,
        max(box[3] - box[1], least) / regions.bins_across,
    )
    rows, columns = samples or max(math.ceil(bin_height), 0), samples or max(math.ceil(bin_width), 0)
    for across in range(regions.bins_across):
        for channel in range(0, channels, LANES):
            count, zero = channels - channel, splat(0, image)
            result = splat(-np.inf, image) if takes_maximum and rows * columns > 0 else zero
            for row in range(rows):
                y = box[2] + down * bin_height + (row + 0.5) * bin_height / rows
                top, bottom, lower = _neighbours(y, height)
                for column in range(columns):
                    x = box[1] + across * bin_width + (column + 0.5) * bin_width / columns
                    left, right, later = _neighbours(x, width)
                    a = b = c = d = zero
                    if -1 <= y <= height and -1 <= x <= width:
                        above, below = (
                            image + (top * width * channels + channel),
                            image + (bottom * width * channels + channel),
                        )
                        a = load(above + left * channels, count) * ((1 - lower) * (1 - later))
                        b = load(above + right * channels, count) * ((1 - lower) * later)
                        c = load(below + left * channels, count) * (lower * (1 - later))
                        d = load(below + right * channels, count) * (lower * later)
                    result = (
                        maximum(result, maximum(maximum(a, b), maximum(c, d)))
                        if takes_maximum
                        else result + (a + b + c + d)
                    )
            place = regions.out + ((task * regions.bins_across + across) * channels + channel)
            store(place, result if takes_maximum else result / max(rows * columns, 1), count)
    return 0


@inlined
def _bin(low: float, high: float, index: int, bins: int, size: int) -> tuple[int, int]:
    start, length = int(low), max(int(high) - int(low) + 1, 1)
    first = start + split_index(index * length, bins)[0]
    end = start + split_index((index + 1) * length + bins - 1, bins)[0]
    return max(first, 0), min(end, size)


@compiled
def pool(task: int, scratch: Pointer, regions: Regions) -> int:
    """The boxes' corners are whole numbers. An empty bin gives 0."""
    images, height, width, channels = regions.sizes
    index, down = split_index(task, regions.bins_down)
    box = regions.boxes + 5 * index
    if not _is_valid(box, images):
        return 1
    image = regions.images + int(box[0]) * height * width * channels
    top, bottom = _bin(box[2], box[4], down, regions.bins_down, height)
    for across in range(regions.bins_across):
        left, right = _bin(box[1], box[3], across, regions.bins_across, width)
        for channel in range(0, channels, LANES):
            result = splat(-np.inf if top < bottom and left < right else 0.0, image)
            for y in range(top, bottom):
                for x in range(left, right):
                    result = maximum(result, load(image + ((y * width + x) * channels + channel), channels - channel))
            store(
                regions.out + ((task * regions.bins_across + across) * channels + channel), result, channels - channel
            )
    return 0
