"""Convolution in any number of dimensions. k runs over the kernel's positions, then over channels."""

import math
from typing import Literal, TypeAlias

from atc_det.runtime.errors import require
from atc_det.runtime.kernels.native.primitives import LANES
from atc_det.runtime.kernels.product import CHAIN_LENGTH
from atc_det.runtime.kernels.windows import weighted_sum
from atc_det.runtime.operators.registry import FLOATS, Attributes, Ints, Weight, operator
from atc_det.runtime.packing import PackedWeight, Panels
from atc_det.runtime.planning.evaluation import dense
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import contract, require_layout
from atc_det.runtime.planning.tensor import Shape, Tensor
from atc_det.runtime.planning.terms import Epilogue, Term, per_channel, unchanged
from atc_det.runtime.planning.windows import channels_last, geometry, slide, window_view

AutoPad: TypeAlias = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


def _is_depthwise(group: int, shape: Shape) -> bool:
    """One filter a channel, short enough that its chain never restarts."""
    return group > 1 and shape[:2] == (group, 1) and math.prod(shape[2:]) <= CHAIN_LENGTH


def _filter_layout(attributes: Attributes, shape: Shape) -> Panels | None:
    group = attributes.get("group", 1)
    return None if _is_depthwise(group, shape) else Panels(channels_last(len(shape)), group)


@operator("Conv", FLOATS, recipe=True, layout=_filter_layout)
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
    chain_length: int,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    axes = geometry(x, w.shape[2:], strides, dilations, pads, auto_pad)
    filters, channels, *taps = w.shape
    require(list(kernel_shape or taps) == taps, f"kernel_shape {kernel_shape} is not the weight's {taps}")
    require(
        group > 0 and x.shape[1] == channels * group and filters % group == 0,
        f"an input of shape {list(x.shape)} does not fit a weight of shape {list(w.shape)} in {group} groups",
    )

    def finish(result: Term) -> Term:
        return epilogue(result if bias is None else result + per_channel(bias, result))

    if isinstance(w, Tensor) and _is_depthwise(group, w.shape):
        by_tap = dense(plan, w.pick([*range(2, w.rank), 0]))
        return slide(plan, window_view(plan, x, axes, 0), weighted_sum, finish, by_tap)

    if isinstance(w, PackedWeight):
        require_layout(w, Panels(channels_last(x.rank), group))
    else:
        w = w.split([group, filters // group, channels, *taps]).pick([0, *range(3, x.rank + 1), 2, 1])
    # With few channels, as in a photograph, a transposition costs more than reading them apart.
    windows = window_view(plan, x, axes, 0, dense_channels=x.shape[1] >= LANES)
    order = channels_last(x.rank)
    return contract(
        plan,
        by_group(windows, group),
        w,
        batch_axes=1,
        depth_axes=len(taps) + 1,
        chain_length=chain_length,
        shape=(x.shape[0], filters, *(axis.outputs for axis in axes)),
        epilogue=finish,
        arrange=lambda result: by_group(result.pick(order), group),
        order=order,
    )


def by_group(x: Tensor, groups: int) -> Tensor:
    """[..., channel] as [group, ..., channel within the group]."""
    last = x.rank - 1
    return x.split([*x.shape[:last], groups, x.shape[last] // groups]).pick([last, *range(last), last + 1])
