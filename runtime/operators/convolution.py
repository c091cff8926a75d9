"""Convolution in any number of dimensions. k runs over the kernel's positions, then over channels."""

import math
from typing import Literal, TypeAlias

from atc_det.runtime.errors import require
from atc_det.runtime.ir.declarations import Attributes
from atc_det.runtime.ir.element_types import FLOATS
from atc_det.runtime.kernels.interface.abi import CHAIN_LENGTH, LANES
from atc_det.runtime.kernels.interface.names import sliding
from atc_det.runtime.operators.extents import window_axes
from atc_det.runtime.operators.registry import Ints, Weight, operator, require_one_type
from atc_det.runtime.packing import Panels
from atc_det.runtime.planning.evaluation import dense
from atc_det.runtime.planning.expressions import Epilogue, Expr, per_channel, unchanged
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand, columns_of, contract
from atc_det.runtime.planning.tensor import Shape, Tensor
from atc_det.runtime.planning.windows import Axis, channels_last, slide, window_view

AutoPad: TypeAlias = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


def _is_depthwise(group: int, shape: Shape) -> bool:
    """One filter a channel, short enough that its chain never restarts."""
    return group > 1 and shape[:2] == (group, 1) and math.prod(shape[2:]) <= CHAIN_LENGTH


def filter_layout(attributes: Attributes, shape: Shape) -> Panels | None:
    group = attributes.get("group", 1)
    return None if _is_depthwise(group, shape) else Panels(channels_last(len(shape)), group)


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

    if isinstance(w, Tensor) and _is_depthwise(group, w.shape):
        require_one_type(x, w)
        by_tap = plan.precomputed(dense, w.pick([*range(2, w.rank), 0]))
        return slide(plan, x, axes, 0, sliding.weighted_sum, finish, by_tap)

    if isinstance(w, Tensor):
        w = grouped_filters(w, group)
    # With few channels, as in a photograph, a transposition costs more than reading them apart.
    windows = window_view(plan, x, axes, 0, dense_channels=x.shape[1] >= LANES)
    return multiply_windows(plan, by_group(windows, group), w, chain_length, finish)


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


def grouped_filters(w: Tensor, groups: int) -> Tensor:
    """[group, taps..., channel, filter]."""
    return w.split([groups, w.shape[0] // groups, *w.shape[1:]]).pick([0, *range(3, w.rank + 1), 2, 1])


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
        arrange=lambda result: by_group(result.pick(order), groups),
        order=order,
        is_int8x4=is_int8x4,
    )


def by_group(x: Tensor, groups: int) -> Tensor:
    """[..., channel] as [group, ..., channel within the group]."""
    last = x.rank - 1
    return x.split([*x.shape[:last], groups, x.shape[last] // groups]).pick([last, *range(last), last + 1])
