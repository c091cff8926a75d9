"""ConvTranspose and Col2Im: windows that overlap are added to +0, tap by tap in row-major order."""

import itertools
import math
from collections.abc import Sequence

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import FLOATS, PRODUCT_TYPES
from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.operators.convolution import AutoPad, by_group
from atc_det.runtime.operators.extents import require_steps, window_axes
from atc_det.runtime.operators.registry import Ints, operator
from atc_det.runtime.planning.evaluation import assign, copy, evaluate, reshape
from atc_det.runtime.planning.expressions import Epilogue, expr, per_channel, unchanged
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand, as_panels, columns_of, contract
from atc_det.runtime.planning.tensor import Tensor, constant
from atc_det.runtime.planning.windows import Axis, channels_last, spacing


def _overlap_add(plan: Plan, columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    """[sample, group, channel, taps..., positions...] to [sample, channel, ...]: the reverse of taking windows."""
    require_steps(math.prod(axis.taps for axis in axes), "taps")
    samples, groups, channels = columns.shape[:3]
    shape = (samples, groups * channels, *(axis.before + axis.size + axis.overhang for axis in axes))
    out = copy(plan, constant(0, columns.dtype).broadcast_to(shape), channels_last(len(shape)))
    for taps in itertools.product(*(range(axis.taps) for axis in axes)):
        target, source = out.split([samples, groups, channels, *shape[2:]]), columns
        for index, (tap, axis) in enumerate(zip(taps, axes, strict=True)):
            target, source = target.narrow(3 + index, tap * axis.dilation, axis.outputs, axis.stride), source.at(3, tap)
        assign(plan, target, expr(target) + expr(source))
    for index, axis in enumerate(axes):
        out = out.narrow(2 + index, axis.before, axis.size)
    return out


def _packed_filters(plan: Plan, by_tap: Tensor) -> Tensor | PackedOperand:
    matrices = reshape(plan, by_tap, [*by_tap.shape[:2], math.prod(by_tap.shape[2:])])
    return as_panels(plan, matrices) if matrices.size and matrices.shape[-1] >= LANES else matrices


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

    depth, filters = w.shape[0] // group, w.shape[1]
    by_tap = w.split([group, depth, filters, *taps]).pick([0, 1, *range(3, 3 + rank), 2])
    left, right = (
        by_group(x.pick(channels_last(x.rank)), group),
        plan.precomputed(_packed_filters, by_tap),
    )
    shape = (*left.shape[:-1], columns_of(right))
    product = contract(
        plan, left, right, batch_axes=1, depth_axes=1, chain_length=chain_length, shape=shape, epilogue=unchanged
    )
    columns = product.split([*left.shape[:-1], *taps, filters])
    columns = columns.pick([1, 0, -1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])
    result = expr(_overlap_add(plan, columns, axes))
    return evaluate(plan, epilogue(result if bias is None else result + per_channel(bias, result)))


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
    return _overlap_add(
        plan, reshape(plan, x, [x.shape[0], 1, channels, *block_shape, *(a.outputs for a in axes)]), axes
    )
