"""Operators that read an image at places which the data gives: GridSample, DeformConv and the region pools."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal, TypeAlias

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import FLOATS
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.names import formulas, regions
from atc_det.runtime.operators.arithmetic import total
from atc_det.runtime.operators.convolution import multiply_windows
from atc_det.runtime.operators.extents import window_axes
from atc_det.runtime.operators.indexing import gather_nd
from atc_det.runtime.operators.registry import Indices, Ints, operator
from atc_det.runtime.planning.evaluation import arange, assign, dense, evaluate, reshape
from atc_det.runtime.planning.expressions import Expr, expr, per_channel, unchanged, where
from atc_det.runtime.planning.filters import grouped_filters
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.tensor import FLOAT64, INT32, INT64, Tensor
from atc_det.runtime.planning.windows import by_group, channels_last

Padding: TypeAlias = Literal["zeros", "border", "reflection"]
_CUBIC = -0.75
_MOST_NEIGHBOURS, _HIGHEST_SAMPLING_RATIO = 4096, 1024


def _taps(place: Expr, mode: str) -> list[tuple[Expr, Expr]]:
    """The indices and weights along one axis."""
    base = place.round() if mode == "nearest" else place.map(formulas.floor)
    index, t = base.cast(INT32).cast(INT64), place - base  # Saturated well short of overflow.
    one = t.like(1)
    if mode == "nearest":
        return [(index, one)]
    if mode in ("linear", "bilinear"):
        return [(index, one - t), (index + 1, t)]
    near = [(d * (_CUBIC + 2) - (_CUBIC + 3)) * d * d + 1 for d in (t, one - t)]
    far = [((d * _CUBIC - 5 * _CUBIC) * d + 8 * _CUBIC) * d - 4 * _CUBIC for d in (t + 1, t.like(2) - t)]
    return [(index - 1, far[0]), (index, near[0]), (index + 1, near[1]), (index + 2, far[1])]


def _reflected(index: Expr, size: int, align_corners: int) -> Expr:
    period = 2 * (size - 1 if align_corners else size)
    turn = index % period
    return where(turn < size, turn, turn.like(period if align_corners else period - 1) - turn)


def _sample(
    plan: Plan, image: Tensor, places: Sequence[Expr], mode: str, padding: Padding, align_corners: int = 0
) -> Expr:
    """Reads [sample, sizes..., channel] at places of shape [sample, ..., 1], which gives [sample, ..., channel]."""
    sizes = image.shape[1:-1]
    require(all(sizes), "an empty image cannot be sampled")
    pixels = dense(plan, image).split([image.shape[0], math.prod(sizes), image.shape[-1]])
    axes = [_taps(expr(evaluate(plan, place)), mode) for place in places]
    require(math.prod(map(len, axes)) <= _MOST_NEIGHBOURS, f"{len(sizes)} axes are too many for {mode} sampling")
    parts = []
    for taps in itertools.product(*axes):
        flat, is_inside = taps[0][0].like(0), []
        for (index, _), size in zip(taps, sizes, strict=True):
            moved = _reflected(index, size, align_corners) if padding == "reflection" else index.clip(0, size - 1)
            flat = flat * size + moved
            is_inside.append(moved.equals(index))
        values = expr(gather_nd(plan, pixels, evaluate(plan, flat), batch_dims=1))
        part = values * reduce(Expr.__mul__, (weight for _, weight in taps))
        parts.append(where(reduce(Expr.__and__, is_inside), part, 0) if padding == "zeros" else part)
    return total(*parts)


@operator("GridSample", FLOATS, recipe="the weighted taps added in row-major order, in the tensor's type")
def grid_sample(
    plan: Plan,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: Padding = "zeros",
) -> Tensor:
    rank = x.rank - 2
    require(
        rank > 0 and grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (x.shape[0], rank),
        f"a grid of shape {list(grid.shape)} does not fit an input of shape {list(x.shape)}",
    )
    places = []
    for axis, size in enumerate(x.shape[2:]):
        shifted = expr(grid.narrow(x.rank - 1, rank - 1 - axis, 1)).cast(x.dtype) + 1
        places.append(shifted / 2 * (size - 1) if align_corners else (shifted * size - 1) / 2)
    order = channels_last(x.rank)
    return evaluate(plan, _sample(plan, x.pick(order), places, mode, padding_mode, align_corners)).unpick(order)


@operator("DeformConv", FLOATS, recipe="{chains}, as in Conv, over linearly sampled values")
def convolve_deformed(
    plan: Plan,
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
    chain_length: int,
) -> Tensor:
    axes = window_axes(x, w.shape[2:], strides, dilations, pads, "NOTSET")
    (samples, channels), taps, rank = x.shape[:2], w.shape[2:], len(axes)
    outputs, order = tuple(axis.outputs for axis in axes), channels_last(x.rank)
    require(group > 0 and offset_group > 0 and channels == w.shape[1] * group, "the groups do not fit the channels")
    require(tuple(kernel_shape or taps) == taps, "kernel_shape does not fit the weight")
    for given, count in (offset, rank), (mask, 1):
        wanted = (samples, offset_group * math.prod(taps) * count, *outputs)
        require(given is None or given.shape == wanted, f"the offsets or the mask must have the shape {list(wanted)}")
    images = samples * offset_group
    offset, places = reshape(plan, offset, [images, *taps, rank, *outputs, 1]), []
    for index, axis in enumerate(axes):
        tap, output = (
            expr(arange(plan, n, at + index, 2 + 2 * rank)) for n, at in ((axis.taps, 1), (axis.outputs, 1 + rank))
        )
        regular = output * axis.stride + tap * axis.dilation - axis.before
        places.append(regular.cast(x.dtype) + expr(offset.at(1 + rank, index)))
    image = reshape(plan, x, [images, channels // offset_group, *x.shape[2:]]).pick(order)
    values = _sample(plan, image, places, "linear", "zeros")
    if mask:
        values *= expr(reshape(plan, mask, [images, *taps, *outputs, 1]))
    split = evaluate(plan, values).split([samples, offset_group, *values.shape[1:]])
    split = split.pick([0, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank), 1, -1])
    windows = by_group(reshape(plan, split, [samples, *outputs, *taps, channels]), group)
    finish = (lambda result: result + per_channel(bias, result)) if bias else unchanged
    return multiply_windows(plan, windows, grouped_filters(w, group), chain_length, finish)


def _pool_regions(
    plan: Plan, kernel: Callable[..., int], x: Tensor, images: Expr, corners: Expr, bins: Ints, *options: int
) -> Tensor:
    require(x.rank == 4 and all(x.shape[2:]) and len(bins) == 2 and min(bins) > 0, "it pools 2-D images into 2-D bins")
    count, order = corners.shape[0], channels_last(4)
    boxes, out = plan.empty([count, 5], FLOAT64), plan.empty([count, x.shape[1], *bins], x.dtype, order)
    assign(plan, boxes.at(1, 0), images.cast(FLOAT64))
    assign(plan, boxes.narrow(1, 1, 4), corners.cast(FLOAT64))
    pixels = dense(plan, x.pick(order))
    samples, height, width, channels = pixels.shape
    work = abi.Regions(out, pixels, (samples, height, width, channels), boxes, *bins)
    plan.call(kernel, count * bins[0], work, *options, problem="a region names no image, or lies too far outside it")
    return out


@operator("RoiAlign", FLOATS, recipe="geometry in float64; a bin's samples are taken in row-major order")
def align_regions(
    plan: Plan,
    x: Tensor,
    rois: Tensor,
    batch_indices: Indices,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    require(
        rois.shape == (batch_indices.size, 4) and batch_indices.rank == 1, "each region needs 4 numbers and an index"
    )
    require(sampling_ratio <= _HIGHEST_SAMPLING_RATIO, f"sampling_ratio is above {_HIGHEST_SAMPLING_RATIO}")
    is_centred = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    corners = expr(rois) * spatial_scale - (0.5 if is_centred else 0)
    options = max(sampling_ratio, 0), not is_centred, mode == "max"
    return _pool_regions(plan, regions.align, x, expr(batch_indices), corners, (output_height, output_width), *options)


@operator("MaxRoiPool", FLOATS, recipe="the maximum of bins cut in integers, and 0 for an empty one")
def max_pool_regions(plan: Plan, x: Tensor, rois: Tensor, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Tensor:
    require(rois.rank == 2 and rois.shape[1] == 5, "each region needs an index and 4 numbers")
    scaled = (expr(rois.narrow(1, 1, 4)) * spatial_scale).cast(FLOAT64)
    corners = (abs(scaled) + 0.5).map(formulas.floor) * scaled.map(formulas.sign)
    return _pool_regions(plan, regions.pool, x, expr(rois.at(1, 0)), corners, pooled_shape)
