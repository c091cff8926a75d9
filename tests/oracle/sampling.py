"""The operators of docs/numerics.md that read an image at computed places."""

import itertools
import math
import operator
from functools import reduce

import numpy as np

from tests.oracle.products import product
from tests.oracle.resize import cubic_far, cubic_near
from tests.oracle.sums import highest
from tests.oracle.windows import Windows


def _axis_taps(x, mode):
    low, t = math.floor(x), x - np.floor(x)
    if mode == "nearest":
        return [(int(np.rint(x)), x.dtype.type(1))]
    if mode == "linear":
        return [(low, 1 - t), (low + 1, t)]
    weights = cubic_far(t + 1, -0.75), cubic_near(t, -0.75), cubic_near(1 - t, -0.75), cubic_far(2 - t, -0.75)
    return list(enumerate(weights, low - 1))


def _pad(index, size, padding, align_corners):
    if padding == "reflection":
        period = max(1, 2 * size - 2 * align_corners)
        return index % period if index % period < size else period - index % period - (not align_corners)
    return min(max(index, 0), size - 1) if padding == "border" else index


def _sample(plane, place, mode="linear", padding="zeros", align_corners=0):
    terms = []
    for tap in itertools.product(*(_axis_taps(x, mode) for x in place)):
        index = [_pad(i, size, padding, align_corners) for (i, _), size in zip(tap, plane.shape, strict=True)]
        is_inside = all(0 <= i < size for i, size in zip(index, plane.shape, strict=True))
        terms.append(plane[*index] * math.prod(weight for _, weight in tap) if is_inside else plane.dtype.type(0))
    return reduce(operator.add, terms)


def grid_sample(x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    g, sizes = grid[..., ::-1], np.array(x.shape[2:], x.dtype)
    places = (g + 1) / 2 * (sizes - 1) if align_corners else ((g + 1) * sizes - 1) / 2
    y = np.empty((*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    for n, c, *position in np.ndindex(y.shape):
        y[n, c, *position] = _sample(x[n, c], places[n, *position], mode, padding_mode, align_corners)
    return y


def deform_conv(x, w, offset, bias=None, mask=None, weights=(), group=1, offset_group=1, kernel_shape=None, **geometry):
    windows, (filters, channels) = Windows(x.shape[2:], w.shape[2:], **geometry), w.shape[:2]
    taps, rank = math.prod(w.shape[2:]), x.ndim - 2
    y = np.empty((len(x), filters, *windows.shape), x.dtype)
    for n, m, *position in np.ndindex(y.shape):
        values = []
        for (k, tap), c in itertools.product(enumerate(windows.taps(position)), range(channels)):
            channel = m // (filters // group) * channels + c
            own = channel // (x.shape[1] // offset_group) * taps + k
            value = _sample(x[n, channel], np.array(tap, x.dtype) + offset[n, own * rank : (own + 1) * rank, *position])
            values.append(value if mask is None else value * mask[n, own, *position])
        p = product(values, w[m].reshape(channels, -1).T.flat, 1 in weights)
        y[n, m, *position] = p if bias is None else p + bias[m]
    return y


def _weighted_pixels(plane, place):
    if not all(-1 <= x <= size for x, size in zip(place, plane.shape, strict=True)):
        return np.zeros(4, plane.dtype)
    last = np.array(plane.shape) - 1
    rows, columns = (_axis_taps(x, "linear") for x in np.clip(place, 0, last))
    return np.array([plane[*np.minimum((i, j), last)] * plane.dtype.type(u * v) for i, u in rows for j, v in columns])


def roi_align(x, rois, batch, output_height, output_width, spatial_scale, sampling_ratio, mode, **options):
    is_centred = options["coordinate_transformation_mode"] == "half_pixel"
    corners = np.float64(rois * np.float32(spatial_scale) - 0.5 * is_centred)
    y = np.empty((len(rois), x.shape[1], output_height, output_width), x.dtype)
    for r, c, *position in np.ndindex(y.shape):
        start, end = corners[r].reshape(2, 2)[:, ::-1]
        size = (end - start if is_centred else np.maximum(end - start, 1)) / y.shape[2:]
        samples = np.full(2, sampling_ratio) if sampling_ratio else np.ceil(size).clip(0).astype(int)
        places = [start + position * size + (np.array(i) + 0.5) * size / samples for i in np.ndindex(*samples)]
        pixels = [_weighted_pixels(x[batch[r], c], place) for place in places]
        total = sum((reduce(operator.add, four) for four in pixels), x.dtype.type(0))
        y[r, c, *position] = highest(np.ravel(pixels)) if mode == "max" and pixels else total / max(len(pixels), 1)
    return y


def max_roi_pool(x, rois, pooled_shape, spatial_scale=1.0):
    scaled = np.float64(rois[:, 1:] * np.float32(spatial_scale))
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)
    y = np.empty((len(rois), x.shape[1], *pooled_shape), x.dtype)
    for r, c, *position in np.ndindex(y.shape):
        start, end = corners[r].reshape(2, 2)[:, ::-1]
        size = np.maximum(end - start + 1, 1)
        low, high = start + position * size // pooled_shape, start - (-np.add(position, 1) * size // pooled_shape)
        pixels = x[int(rois[r, 0]), c, *map(slice, low.clip(0), high.clip(0))]
        y[r, c, *position] = highest(pixels.ravel()) if pixels.size else 0
    return y
