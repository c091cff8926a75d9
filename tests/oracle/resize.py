"""Resize and Upsample of docs/numerics.md."""

import math
import operator
from functools import reduce

import numpy as np

F = np.float32
_ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: math.floor(x + 0.5),
    "floor": math.floor,
    "ceil": math.ceil,
}


def cubic_near(d, a):
    return ((a + 2) * d - (a + 3)) * d * d + 1


def cubic_far(d, a):
    return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a


def _place(i, size, length, scale, start, end, transformation):
    match transformation:
        case "asymmetric":
            return i / scale
        case "tf_half_pixel_for_nn":
            return (i + 0.5) / scale
        case "align_corners":
            return i * (size - 1) / (length - 1) if length > 1 else 0
        case "tf_crop_and_resize" if length > 1:
            return start * (size - 1) + i * (end - start) * (size - 1) / (length - 1)
        case "tf_crop_and_resize":
            return 0.5 * (start + end) * (size - 1)
        case "half_pixel_symmetric":
            return size / 2 * (1 - length / (scale * size)) + (i + 0.5) / scale - 0.5
        case "pytorch_half_pixel" if length == 1:
            return 0
    return (i + 0.5) / scale - 0.5


def _taps(x, size, scale, mode, antialias=0, exclude_outside=0, cubic_coeff_a=-0.75):
    s, a = float(scale) if antialias and scale < 1 else 1, float(F(cubic_coeff_a))
    r = math.ceil((2 if mode == "cubic" else 1) / s)
    taps = np.arange(math.floor(x) - r + 1, math.floor(x) + r + 1)
    d = abs(taps - x) * s
    weights = np.select([d <= 1, d < 2], [cubic_near(d, a), cubic_far(d, a)]) if mode == "cubic" else (1 - d).clip(0)
    if exclude_outside:
        weights[(taps < 0) | (taps >= size)] = 0
    return taps.clip(0, size - 1), weights / reduce(operator.add, weights) if exclude_outside or antialias else weights


def _lengths_and_scales(shape, scales, sizes, policy):
    if sizes is None:
        return (scales * shape).astype(int), scales
    if policy == "stretch":
        return sizes, F(sizes) / shape
    scale = (min if policy == "not_larger" else max)(F(sizes) / shape)
    return np.floor(np.float64(scale * shape) + 0.5).astype(int), np.full(len(shape), scale)


def resize(x, roi=None, scales=None, sizes=None, mode="nearest", axes=None, extrapolation_value=0.0, **options):
    transformation = options.pop("coordinate_transformation_mode", "half_pixel")
    rounding, crops = options.pop("nearest_mode", "round_prefer_floor"), transformation == "tf_crop_and_resize"
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    policy = options.pop("keep_aspect_ratio_policy", "stretch")
    lengths, scales = _lengths_and_scales(F(x.shape)[axes], scales, sizes, policy)
    starts, ends = roi.reshape(2, -1) if crops else F([[0] * len(axes), [1] * len(axes)])
    y = x if mode == "nearest" or x.dtype.kind == "f" else x.astype(np.float64)
    outside = []
    for axis, length, scale, start, end in sorted(zip(axes, lengths, scales, starts, ends, strict=True), reverse=True):
        size, lines = x.shape[axis], np.moveaxis(y, axis, 0)
        if (length, scale, start, end) == (size, 1, 0, 1):
            continue
        y = np.empty((length, *lines.shape[1:]), y.dtype)
        for i in range(length):
            place = float(_place(F(i), F(size), F(length), scale, start, end, transformation))
            if crops and not 0 <= place <= size - 1:
                outside.append((*[slice(None)] * axis, i))
            elif mode == "nearest":
                to_index = _ROUNDINGS[rounding or ("ceil" if scale < 1 else "floor")]
                y[i] = lines[np.clip(to_index(place), 0, size - 1)]
            else:
                taps, weights = _taps(place, size, scale, mode, **options)
                y[i] = reduce(operator.add, map(operator.mul, lines[taps], weights.astype(y.dtype)))
        y = np.moveaxis(y, 0, axis)
    y = y.copy()
    for index in outside:
        y[index] = F(extrapolation_value)
    return y if y.dtype == x.dtype else np.rint(y).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).astype(x.dtype)


def resize_before_11(x, scales, mode="nearest"):
    return resize(x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=None)
