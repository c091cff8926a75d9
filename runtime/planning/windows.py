"""The geometry of convolutions and pools, and views of their windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from atc_det.runtime.errors import require
from atc_det.runtime.planning.evaluation import pad
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, is_one, is_symbolic, maximum
from atc_det.runtime.planning.tensor import Shape, Tensor, constant

# The axis of an image that holds them.
CHANNELS = 1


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

    @classmethod
    def unpooled(cls, size: int) -> "Axis":
        return cls(size, taps=1, stride=1, dilation=1, before=0, after=0, outputs=size)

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


def output_shape(x: Tensor, channels: int, axes: Sequence[Axis]) -> Shape:
    return (x.shape[0], channels, *(axis.outputs for axis in axes))


def innermost(axis: int, rank: int) -> Shape:
    """The memory order in which `axis` is dense."""
    return (*range(axis), *range(axis + 1, rank), axis)


def channels_last(rank: int) -> Shape:
    return innermost(CHANNELS, rank)


def by_group(x: Tensor, groups: int) -> Tensor:
    """[..., channel] as [group, ..., channel within the group]."""
    each, step = x.shape[-1] // max(groups, 1), x.strides[-1]
    return x.view([groups, *x.shape[:-1], each], [each * step, *x.strides[:-1], step])


def window_view(plan: Plan, x: Tensor, axes: Sequence[Axis], padding: float, dense: int | None = CHANNELS) -> Tensor:
    """[sample, positions..., taps..., channel]. `x` is copied if it must be padded, or made dense along an axis."""
    if is_padded(axes) or (dense and not is_dense_along(x, dense)):
        x = padded(plan, x, axes, constant(padding, x.dtype), innermost(dense, x.rank) if dense else x.order)
    return windows_of(x, axes)


def is_padded(axes: Sequence[Axis]) -> bool:
    return any(any(axis.margins) for axis in axes)


def padded(plan: Plan, x: Tensor, axes: Sequence[Axis], value: Tensor, order: Shape) -> Tensor:
    """A copy that begins with the first window, and holds the last."""
    before, after = zip((0, 0), (0, 0), *(axis.margins for axis in axes), strict=True)
    x = pad(plan, x, before, after, value, order)
    for index, axis in enumerate(axes, 2):
        x = x.narrow(index, before[index] - axis.before, axis.before + axis.size + after[index])
    return x


def is_dense_along(x: Tensor, axis: int) -> bool:
    return is_one(x.strides[axis]) or is_one(x.shape[axis])


def windows_of(x: Tensor, axes: Sequence[Axis]) -> Tensor:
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
