"""Bounds on the sizes that attributes and feeds can ask of planning. Each is far above any real use."""

import math
from collections.abc import Sequence

from atc_det.runtime.errors import OperandError, require
from atc_det.runtime.planning import windows
from atc_det.runtime.planning.tensor import Tensor

# Keeps every count and offset far from the end of int64, even of a view that repeats one element.
MOST_ELEMENTS = 1 << 48
HIGHEST_RANK = 64
# Of what planning takes one by one: a window's taps, the elements of a shape.
MOST_STEPS = 1 << 20
_MOST_TAPS, WIDEST_SPACING = 1 << 24, 1 << 31


def require_shape(shape: Sequence[int]) -> None:
    if len(shape) > HIGHEST_RANK or (math.prod(shape) or math.prod(filter(None, shape))) > MOST_ELEMENTS:
        raise OperandError(f"no tensor can have the shape {list(shape[: HIGHEST_RANK + 1])}")


def require_steps(count: int, what: str) -> None:
    require(count <= MOST_STEPS, f"{count} {what} are more than the limit of {MOST_STEPS}")


def window_axes(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[windows.Axis]:
    """The geometry, once it is seen that no offset within it can overflow."""
    axes = windows.geometry(x, kernel, strides, dilations, pads, auto_pad, ceil_mode)
    for spacing in (each for axis in axes for each in (axis.stride, axis.dilation, axis.before, axis.after)):
        require(spacing < WIDEST_SPACING, f"a stride, dilation or pad of {spacing} is too large")
    require(math.prod(kernel) <= _MOST_TAPS, f"a window of {list(kernel)} has more than {_MOST_TAPS} taps")
    require_shape([*x.shape[:2], *(axis.outputs for axis in axes)])
    return axes
