"""Convolution in any number of dimensions. k runs over the kernel's positions, then over channels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from atc_det.runtime.errors import require
from atc_det.runtime.ir.declarations import Attributes
from atc_det.runtime.ir.element_types import FLOATS
from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.kernels.interface.names import sliding
from atc_det.runtime.operators.extents import window_axes
from atc_det.runtime.operators.registry import Ints, Weight, operator
from atc_det.runtime.packing import Panels
from atc_det.runtime.planning.evaluation import Part, dense, in_parts
from atc_det.runtime.planning.expressions import Epilogue, Expr, per_channel, unchanged
from atc_det.runtime.planning.filters import filter_lanes, filter_rows, grouped_filters, grouped_result, is_depthwise
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand, columns_of, contract, multiply
from atc_det.runtime.planning.sizes import hint
from atc_det.runtime.planning.sliding import slide_over, sweep
from atc_det.runtime.planning.tensor import Shape, Tensor
from atc_det.runtime.planning.windows import (
    CHANNELS,
    Axis,
    by_group,
    channels_last,
    innermost,
    is_dense_along,
    output_shape,
    window_view,
)

AutoPad: TypeAlias = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]

_CACHED_ELEMENTS = 1 << 17


def filter_layout(attributes: Attributes, shape: Shape) -> Panels | None:
    group = attributes.get("group", 1)
    return None if is_depthwise(group, shape) else Panels(channels_last(len(shape)), group)


@operator(
    "Conv",
    FLOATS,
    recipe="{chains}; k runs over the kernel's positions, then the channels, and padded taps count",
    layout=filter_layout,
)
def convolve(
    plan: Plan,
    x: Tensor,
    w: Weight,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    merged_pads: Ints = (),
    chain_length: int,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    """`merged_pads` is how much of each axis's padding came from a Pad, which `fuse_pads` merged into this node."""
    axes = filter_windows(x, w, auto_pad, dilations, group, kernel_shape, pads, strides)
    for axis, added in zip(axes, merged_pads, strict=False):
        # A window need not fit an empty axis, but behind the Pad this one was not empty.
        require(axis.outputs or not added, f"a window of {axis.extent} does not fit an axis of {added} and its padding")

    def finish(result: Expr) -> Expr:
        return epilogue(result if bias is None else result + per_channel(bias, result))

    require(x.dtype == w.dtype, f"{x.dtype} and {w.dtype} cannot be multiplied")
    lanes, filters = filter_lanes(x, axes, group, w.shape), grouped_filters(w, group) if isinstance(w, Tensor) else w
    if lanes != CHANNELS:
        windows = by_group(window_view(plan, x, axes, 0, lanes), group)
        parts = [sweep(plan, windows, lanes, 0, sliding.weighted_sum, filter_rows(plan, filters), chain_length)]
    elif isinstance(w, Tensor) and is_depthwise(group, w.shape):
        by_tap = plan.precomputed(dense, w.pick([*range(2, w.rank), 0]))
        parts = [slide_over(plan, x, axes, 0, sliding.weighted_sum, by_tap)]
    elif _is_long_signal(x, axes) and 0 not in w.shape:
        parts = _signal_parts(plan, x, axes[0], filters, group, chain_length)
    else:
        # With few channels, as in a photograph, a transposition costs more than reading them apart.
        windows = window_view(plan, x, axes, 0, CHANNELS if x.shape[1] >= LANES else None)
        return multiply_windows(plan, by_group(windows, group), filters, chain_length, finish)
    return in_parts(plan, output_shape(x, w.shape[0], axes), x.dtype, finish, parts, innermost(lanes, x.rank))


def _is_long_signal(x: Tensor, axes: Sequence[Axis]) -> bool:
    """Whether a padded copy of all of `x` would be a pass over memory, which `_signal_parts` can save."""
    axis = axes[0]
    if len(axes) > 1 or axis.stride > 1 or hint(x.size) < _CACHED_ELEMENTS or not is_dense_along(x, CHANNELS):
        return False
    return 0 < max(axis.before, axis.after) < axis.extent <= axis.size


def _signal_parts(plan: Plan, x: Tensor, axis: Axis, w: Weight, groups: int, chain_length: int) -> list[Part]:
    """The windows that lie on the data are read in place, and only the two ends are copied."""

    def part(first: int, source: Tensor, before: int, after: int) -> Part:
        size = source.shape[2]
        own = replace(axis, size=size, before=before, after=after, outputs=before + size + after - reach)

        def arrange(result: Tensor) -> Tensor:
            return grouped_result(result.narrow(2, first, own.outputs), groups)

        return multiply(plan, by_group(window_view(plan, source, [own], 0), groups), w, 1, 2, chain_length, arrange)

    reach = axis.extent - 1
    parts = [part(axis.before, x, 0, 0)]
    if axis.before:
        parts.append(part(0, x.narrow(2, 0, reach), axis.before, 0))
    if axis.after:
        parts.append(part(axis.outputs - axis.after, x.narrow(2, axis.size - reach, reach), 0, axis.after))
    return parts


def filter_windows(
    x: Tensor,
    w: Weight,
    auto_pad: str,
    dilations: Ints | None,
    group: int,
    kernel_shape: Ints | None,
    pads: Ints | None,
    strides: Ints | None,
) -> list[Axis]:
    """The windows' axes, once the weight is seen to fit."""
    axes = window_axes(x, w.shape[2:], strides, dilations, pads, auto_pad)
    filters, channels, *taps = w.shape
    require(list(kernel_shape or taps) == taps, f"kernel_shape {kernel_shape} is not the weight's {taps}")
    require(
        group > 0 and x.shape[1] == channels * group and filters % group == 0,
        f"an input of shape {list(x.shape)} does not fit a weight of shape {list(w.shape)} in {group} groups",
    )
    if isinstance(w, PackedOperand):
        w.require_layout(Panels(channels_last(x.rank), group))
    return axes


def multiply_windows(
    plan: Plan, windows: Tensor, w: Weight, chain_length: int, epilogue: Epilogue, is_int8x4: bool = False
) -> Tensor:
    """[group, sample, positions..., taps..., channel] by grouped or packed filters."""
    rank, groups = windows.rank // 2 - 1, windows.shape[0]
    order, columns = channels_last(rank + 2), columns_of(w)
    return contract(
        plan,
        windows,
        w,
        batch_axes=1,
        depth_axes=rank + 1,
        chain_length=chain_length,
        shape=(windows.shape[1], groups * columns, *windows.shape[2 : 2 + rank]),
        epilogue=epilogue,
        arrange=lambda result: grouped_result(result, groups),
        order=order,
        is_int8x4=is_int8x4,
    )
