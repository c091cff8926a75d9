"""The geometry of convolutions and pools, and plans for the kernel that slides over it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.names import sliding
from atc_det.runtime.planning.assembler import Program
from atc_det.runtime.planning.evaluation import pad, with_epilogue
from atc_det.runtime.planning.expressions import Epilogue, Formula
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, is_one, is_symbolic, maximum, minimum
from atc_det.runtime.planning.tensor import Shape, Tensor, constant


@dataclass(frozen=True)
class Axis:
    """One spatial axis. `after` is the padding asked for; a last window under `ceil_mode` may overhang it."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int
    ceil_mode: int = 0

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the data."""
        overhang: int = maximum((self.outputs - 1) * self.stride + self.extent - self.before - self.size, 0)
        return overhang

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def margins(self) -> tuple[int, int]:
        """Room for the padding on either side. It does not follow the size's parity, so that one plan serves both."""
        half = self.extent // 2  # The most that auto_pad adds.
        after = (half if is_symbolic(self.after) else self.after) + (self.stride - 1 if self.ceil_mode else 0)
        return _bound(self.before, half), _bound(self.overhang, min(after, self.extent - 1))

    def trimmed(self) -> "Axis":
        """Without the outer taps that lie on padding in every window. Some models pool 7 pixels with 1,280 taps."""
        if not self.outputs:
            return self
        first = min(self.taps - 1, max(0, (self.before - (self.outputs - 1) * self.stride) // self.dilation))
        last = min(self.taps - 1, max(first, (self.before + self.size - 1) // self.dilation))
        return replace(self, taps=last + 1 - first, before=self.before - first * self.dilation)


def _bound(size: int, most: int) -> int:
    return most if is_symbolic(size) and size <= most else size


def spacing(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """The strides, dilations and pads, checked and with their defaults."""
    rank = len(kernel)
    require(rank > 0 and x.rank == rank + 2, f"a {rank}-D window needs an input of rank {rank + 2}, not {x.rank}")
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    require(len(strides) == len(dilations) == rank and len(pads) == 2 * rank, "strides, dilations or pads miss an axis")
    require(
        all(size > 0 for size in (*kernel, *strides, *dilations)) and min(pads) >= 0,
        "a size is not positive, or a pad is negative",
    )
    return strides, dilations, pads


def geometry(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[int] | None,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[Axis]:
    rank = len(kernel)
    strides, dilations, pads = spacing(x, kernel, strides, dilations, pads)
    axes = []
    for index, size in enumerate(x.shape[2:]):
        stride, extent = strides[index], (kernel[index] - 1) * dilations[index] + 1
        before, after = (0, 0) if auto_pad == "VALID" else (pads[index], pads[rank + index])
        if auto_pad.startswith("SAME"):
            total = maximum((ceil_div(size, stride) - 1) * stride + extent - size, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        slack = size + before + after - extent
        outputs = (ceil_div(slack, stride) if ceil_mode else slack // stride) + 1
        if ceil_mode and (outputs - 1) * stride >= size + before:
            outputs -= 1
        require(outputs > 0 or size == 0, f"a window of {extent} does not fit an axis of {size} and its padding")
        axes.append(Axis(size, kernel[index], stride, dilations[index], before, after, max(outputs, 0), ceil_mode))
    return axes


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def window_view(plan: Plan, x: Tensor, axes: Sequence[Axis], padding: float, dense_channels: bool = True) -> Tensor:
    """[sample, positions..., taps..., channel]. `x` is copied if it must be padded or made channels-last."""
    if is_padded(axes) or (dense_channels and not _has_dense_channels(x)):
        x = padded(plan, x, axes, constant(padding, x.dtype), channels_last(x.rank) if dense_channels else x.order)
    return _windows_of(x, axes)


def is_padded(axes: Sequence[Axis]) -> bool:
    return any(any(axis.margins) for axis in axes)


def padded(plan: Plan, x: Tensor, axes: Sequence[Axis], value: Tensor, order: Shape) -> Tensor:
    """A copy that begins with the first window, and holds the last."""
    before, after = zip((0, 0), (0, 0), *(axis.margins for axis in axes), strict=True)
    x = pad(plan, x, before, after, value, order)
    for index, axis in enumerate(axes, 2):
        x = x.narrow(index, before[index] - axis.before, axis.before + axis.size + after[index])
    return x


def _has_dense_channels(x: Tensor) -> bool:
    return x.shape[1] <= 1 or is_one(x.strides[1])


def _windows_of(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    steps = list(zip(axes, x.strides[2:], strict=True))
    return x.view(
        [x.shape[0], *(axis.outputs for axis in axes), *(axis.taps for axis in axes), x.shape[1]],
        [
            x.strides[0],
            *(step * a.stride for a, step in steps),
            *(step * a.dilation for a, step in steps),
            x.strides[1],
        ],
    )


def _axis_table(axes: Sequence[Axis]) -> list[int]:
    """`abi.Windows` says what it holds."""
    bits, table = (
        1 << np.arange(math.prod(axis.taps for axis in axes)).reshape([axis.taps for axis in axes]),
        list[int](),
    )
    for index, axis in reversed(list(enumerate(axes))):
        table += axis.outputs, axis.stride, axis.before, axis.size, axis.taps, axis.dilation
        table += int(bits.take(0, index).sum()), math.prod(bits.shape[index + 1 :])
    return [len(axes), *table]


def slide(
    plan: Plan,
    x: Tensor,
    axes: Sequence[Axis],
    padding: float,
    combine: Formula,
    epilogue: Epilogue,
    weights: Tensor | None = None,
) -> Tensor:
    """Combines each window's taps, channel by channel. Small windows need no padded copy."""
    if weights is None:  # A weight makes even padding count: 0 times infinity is NaN.
        axes = [axis.trimmed() for axis in axes]
    if math.prod(axis.taps for axis in axes) < 64 and _has_dense_channels(x):
        corner = -sum(axis.before * stride for axis, stride in zip(axes, x.strides[2:], strict=True))
        view, outside = (
            _windows_of(x.view(x.shape, x.strides, corner), axes),
            _axis_table(axes) if is_padded(axes) else [0],
        )
    else:
        view, outside = window_view(plan, x, axes, padding), [0]
    plan.reserve(64 * math.prod(axis.taps for axis in axes))  # The list of their offsets.
    first_tap, channels = view.rank // 2, view.shape[-1]
    taps = view.pick(range(first_tap, view.rank - 1))
    steps = [[index * stride for index in range(size)] for size, stride in zip(taps.shape, taps.strides, strict=True)]
    offsets = [sum(parts) for parts in itertools.product(*steps)]
    filler = constant([padding] * abi.WINDOW_LANES, x.dtype)
    source = abi.Windows(
        view,
        view.stride_table(range(first_tap)),
        offsets,
        len(offsets),
        weights or filler,
        int(bool(weights)),
        outside,
        filler,
    )
    shape = (view.shape[0], channels, *view.shape[1:first_tap])
    order = channels_last(len(shape))

    def launch(program: Program, out: Tensor) -> None:
        rows, task_columns = out.size // channels, minimum(channels, abi.MAX_WINDOW_COLUMNS)
        task_rows = minimum(ceil_div(plan.grain_size(rows, 2 * task_columns), 4) * 4, abi.MAX_WINDOW_ROWS)
        tasks = ceil_div(rows, task_rows) * ceil_div(channels, task_columns)
        plan.call(sliding.slide, tasks, program, combine, source, (rows, channels, task_rows, task_columns))

    return with_epilogue(plan, shape, view.dtype, epilogue, lambda x: x.pick(order), launch, order=order)
