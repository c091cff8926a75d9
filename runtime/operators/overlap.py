"""ConvTranspose and Col2Im: windows that overlap are added to +0, tap by tap in row-major order."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import FLOATS, PRODUCT_TYPES
from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.operators.convolution import AutoPad
from atc_det.runtime.operators.extents import require_steps, window_axes
from atc_det.runtime.operators.registry import Ints, operator, require_one_type
from atc_det.runtime.planning.evaluation import assign, copy, evaluate, reshape
from atc_det.runtime.planning.expressions import Epilogue, Expr, expr, per_channel, unchanged
from atc_det.runtime.planning.filters import packed_filters
from atc_det.runtime.planning.phases import convolve_phases, has_phases
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import columns_of, contract
from atc_det.runtime.planning.sizes import ceil_div
from atc_det.runtime.planning.tensor import Shape, Tensor, constant
from atc_det.runtime.planning.windows import Axis, by_group, channels_last, innermost, spacing, windows_of


def _overlap_add(plan: Plan, factors: Sequence[Tensor], axes: Sequence[Axis], order: Shape | None) -> Tensor:
    """The reverse of taking windows, of the product of `factors`.

    They are [sample, group, channel, taps..., positions...], and the result is [sample, channel, ...].
    """
    require_steps(math.prod(axis.taps for axis in axes), "taps")
    samples, groups, channels = factors[0].shape[:3]
    shape = (samples, groups * channels, *(axis.before + axis.size + axis.overhang for axis in axes))
    out = copy(plan, constant(0, factors[0].dtype).broadcast_to(shape), order)
    windows = by_group(windows_of(out, axes), groups)
    windows = windows.pick([1, 0, -1, *range(out.rank, windows.rank - 1), *range(2, out.rank)])
    # Taps that are less than a stride apart never meet, so one pass adds them all.
    runs = [ceil_div(axis.stride, axis.dilation) for axis in axes]
    for firsts in itertools.product(*(range(0, axis.taps, run) for axis, run in zip(axes, runs, strict=True))):
        views = [windows, *factors]
        for index, (first, run, axis) in enumerate(zip(firsts, runs, axes, strict=True), 3):
            views = [x.narrow(index, first, min(run, axis.taps - first)) for x in views]
        assign(plan, views[0], expr(views[0]) + reduce(Expr.__mul__, map(expr, views[1:])))
    for index, axis in enumerate(axes):
        out = out.narrow(2 + index, axis.before, axis.size)
    return out


def _depthwise(plan: Plan, x: Tensor, w: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Each chain is one product, which the overlap-add can make as it goes."""
    require_one_type(x, w)
    order = None
    if x.shape[1] >= LANES > axes[-1].stride:
        order = channels_last(x.rank)
        x, w = copy(plan, x, order), plan.precomputed(copy, w, innermost(0, w.rank))
    shape, repeated = (*x.shape[:2], 1, *w.shape[2:], *x.shape[2:]), [0] * len(axes)
    inputs = x.view(shape, [*x.strides[:2], 0, *repeated, *x.strides[2:]])
    return _overlap_add(plan, [inputs, w.view(shape, [0, *w.strides, *repeated])], axes, order)


@operator(
    "ConvTranspose",
    FLOATS,
    recipe="{chains}, over the channels; each output adds its products in the order of their taps",
)
def convolve_transposed(
    plan: Plan,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    chain_length: int,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    taps, rank = w.shape[2:], w.rank - 2
    strides, dilations, pads = spacing(x, taps, strides, dilations, None if auto_pad == "VALID" else pads)
    extra = output_padding or [0] * rank
    require(tuple(kernel_shape or taps) == taps and len(extra) == rank, "kernel_shape or output_padding is wrong")
    require(not output_shape or len(output_shape) in (rank, rank + 2), "output_shape misses an axis")
    require(
        group > 0 and x.shape[1] == w.shape[0] and x.shape[1] % group == 0,
        f"an input of shape {list(x.shape)} does not fit a weight of shape {list(w.shape)} in {group} groups",
    )
    axes = []
    for i, count in enumerate(x.shape[2:]):
        full = (count - 1) * strides[i] + (taps[i] - 1) * dilations[i] + 1 + extra[i]
        before, size = pads[i], full - pads[i] - pads[rank + i]
        if output_shape or auto_pad.startswith("SAME"):
            size = output_shape[i - rank] if output_shape else count * strides[i]
            cut = max(full - size, 0)
            before = cut // 2 if auto_pad == "SAME_UPPER" else cut - cut // 2
        require(size >= 0, "the pads remove more than the output holds")
        axes.append(Axis(size, taps[i], strides[i], dilations[i], before, 0, count))

    def finish(result: Expr) -> Expr:
        return epilogue(result if bias is None else result + per_channel(bias, result))

    if has_phases(plan, x, w, axes, group):
        return convolve_phases(plan, x, w, axes, group, finish)
    depth, filters = w.shape[0] // group, w.shape[1]
    if depth == filters == 1:
        return evaluate(plan, finish(expr(_depthwise(plan, x, w, axes))))
    by_tap = w.split([group, depth, filters, *taps]).pick([0, 1, *range(3, 3 + rank), 2])
    left, right = (
        by_group(x.pick(channels_last(x.rank)), group),
        plan.precomputed(packed_filters, by_tap, 1),
    )
    shape = (*left.shape[:-1], columns_of(right))
    product = contract(
        plan, left, right, batch_axes=1, depth_axes=1, chain_length=chain_length, shape=shape, epilogue=unchanged
    )
    columns = product.split([*left.shape[:-1], *taps, filters])
    columns = columns.pick([1, 0, -1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])
    return evaluate(plan, finish(expr(_overlap_add(plan, [columns], axes, channels_last(x.rank)))))


@operator("Col2Im", PRODUCT_TYPES, recipe="each output adds its inputs in the order of their taps")
def columns_to_image(
    plan: Plan,
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    require(
        x.rank == 3 and len(image_shape) > 0 and all(size > 0 for size in image_shape),
        "the input must have rank 3, and the image positive sizes",
    )
    image = constant(0, x.dtype).broadcast_to((1, 1, *image_shape))
    axes = window_axes(image, block_shape, strides, dilations, pads, "NOTSET")
    channels = x.shape[1] // math.prod(block_shape)
    columns = reshape(plan, x, [x.shape[0], 1, channels, *block_shape, *(axis.outputs for axis in axes)])
    return _overlap_add(plan, [columns], axes, None)
