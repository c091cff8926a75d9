"""Plans the two kernels that combine each window's taps, and estimates their costs.

`slide` has its lanes across channels, and `sweep` across the positions of one axis. They give the same bits.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.kernels.interface.names import sliding, sweeping
from atc_det.runtime.planning.assembler import Program
from atc_det.runtime.planning.evaluation import Part, in_parts
from atc_det.runtime.planning.expressions import Epilogue, Formula
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import at_least, ceil_div, hint, maximum, minimum
from atc_det.runtime.planning.tensor import Tensor, constant
from atc_det.runtime.planning.windows import (
    CHANNELS,
    Axis,
    by_group,
    innermost,
    is_dense_along,
    is_padded,
    output_shape,
    window_view,
    windows_of,
)

# Up to this stride, a sweep computes the windows in between too, which costs less than gathering its lanes.
_MAX_SPREAD = 4
# A size that varies is taken to be this.
_USUAL_SIZE = 64
# Costs are in steps of one vector of a chain.
_GATHER_COST, _TRANSPOSITION_COST = 8, 0.5
ROW_COST = 8
_SMALLEST_TASK = 2048
_SMALL_WINDOW = 16


def usual_size(size: int) -> int:
    return _USUAL_SIZE if at_least(size, _USUAL_SIZE) else max(hint(size), 1)


def slide_cost(channels: int, taps: int) -> float:
    """For each position. A part of a vector costs two whole ones."""
    whole, rest = divmod(usual_size(channels), LANES)
    return (taps * (whole + 2 * bool(rest)) + ROW_COST) * max(hint(channels) / _USUAL_SIZE, 1)


def cheapest_lanes(x: Tensor, axes: Sequence[Axis], filters: int, terms: int, across_channels: float) -> int:
    """The axis of `x` along which the lanes should go. Each position has `filters` chains of `terms` terms."""
    channels, inputs_each = hint(x.shape[1]), math.prod(axis.stride for axis in axes)
    costs = {CHANNELS: across_channels}
    for index, axis in reversed(list(enumerate(axes, 2))):
        width, spread = usual_size(axis.outputs), _spread(axis.stride)
        step = 1 if spread == axis.stride else _GATHER_COST
        vectors = ceil_div((width - 1) * spread + 1, LANES) * (terms * step + 2) + ROW_COST
        costs[index] = hint(filters) * (vectors / width + (spread > 1) * _GATHER_COST / LANES)
    for index in costs:
        costs[index] += (not is_dense_along(x, index)) * channels * inputs_each * _TRANSPOSITION_COST
    return min(costs, key=costs.__getitem__)


def _spread(stride: int) -> int:
    return stride if stride <= _MAX_SPREAD else 1


def pool(plan: Plan, x: Tensor, axes: Sequence[Axis], padding: float, combine: Formula, epilogue: Epilogue) -> Tensor:
    axes = [axis.trimmed() for axis in axes]
    taps, channels = math.prod(axis.taps for axis in axes), x.shape[1]
    lanes = cheapest_lanes(x, axes, channels, taps, slide_cost(channels, taps))
    if lanes == CHANNELS:
        part = slide_over(plan, x, axes, padding, combine)
    else:
        part = sweep(plan, by_group(window_view(plan, x, axes, padding, lanes), channels), lanes, padding, combine)
    return in_parts(plan, output_shape(x, channels, axes), x.dtype, epilogue, [part], innermost(lanes, x.rank))


def _axis_table(axes: Sequence[Axis]) -> list[int]:
    """`abi.Windows` says what it holds."""
    bits = 1 << np.arange(math.prod(axis.taps for axis in axes)).reshape([axis.taps for axis in axes])
    table = [len(axes)]
    for index, axis in reversed(list(enumerate(axes))):
        table += axis.outputs, axis.stride, axis.before, axis.size, axis.taps, axis.dilation
        table += int(bits.take(0, index).sum()), math.prod(bits.shape[index + 1 :])
    return table


def slide_over(
    plan: Plan, x: Tensor, axes: Sequence[Axis], padding: float, combine: Formula, weights: Tensor | None = None
) -> Part:
    """Small windows need no padded copy."""
    if math.prod(axis.taps for axis in axes) < 64 and is_dense_along(x, CHANNELS) and is_padded(axes):
        corner = -sum(axis.before * stride for axis, stride in zip(axes, x.strides[2:], strict=True))
        windows = windows_of(x.view(x.shape, x.strides, corner), axes)
        return slide(plan, windows, padding, combine, weights, _axis_table(axes))
    return slide(plan, window_view(plan, x, axes, padding), padding, combine, weights)


def slide(
    plan: Plan, windows: Tensor, padding: float, combine: Formula, weights: Tensor | None, outside: Sequence[int] = (0,)
) -> Part:
    """`windows` is [sample, positions..., taps..., channel], and `weights` a dense [taps..., channel]."""
    first_tap, channels = windows.rank // 2, windows.shape[-1]
    taps = windows.pick(range(first_tap, windows.rank - 1))
    plan.reserve(64 * taps.size)  # The list of their offsets.
    steps = [[index * stride for index in range(size)] for size, stride in zip(taps.shape, taps.strides, strict=True)]
    offsets = [sum(parts) for parts in itertools.product(*steps)]
    filler = constant([padding] * abi.WINDOW_LANES, windows.dtype)
    positions = windows.stride_table(range(first_tap))
    source = abi.Windows(
        windows, positions, offsets, len(offsets), weights or filler, int(bool(weights)), list(outside), filler
    )

    # Fewer channels at a time keep a large window's inputs and weights in the first-level cache.
    widest = abi.MAX_WINDOW_COLUMNS // (4 if len(offsets) > _SMALL_WINDOW else 1)

    def launch(program: Program, out: Tensor) -> None:
        rows, task_columns = math.prod(windows.shape[:first_tap]), minimum(channels, widest)
        task_rows = minimum(ceil_div(plan.grain_size(rows, 2 * task_columns), 4) * 4, abi.MAX_WINDOW_ROWS)
        tasks = ceil_div(rows, task_rows) * ceil_div(channels, task_columns)
        plan.call(sliding.slide, tasks, program, combine, source, (rows, channels, task_rows, task_columns))

    return Part(lambda x: x.pick(innermost(CHANNELS, x.rank)), launch)


def sweep(
    plan: Plan,
    windows: Tensor,
    lanes: int,
    initial: float,
    combine: Formula,
    weights: Tensor | None = None,
    chain_length: int = 0,
) -> Part:
    """`windows` is [group, sample, positions..., taps..., channel], and `weights` a dense [group, filter, term]."""
    first_tap, start = (windows.rank + 1) // 2, constant([initial], windows.dtype)
    filters, terms = weights.shape[1] if weights else 1, math.prod(windows.shape[first_tap:])
    corners = windows.pick([1, 0, *(axis for axis in range(2, first_tap) if axis != lanes)])
    (samples, groups, *outer), steps = corners.shape, corners.strides
    rows = corners.view([samples, groups, filters, *outer], [*steps[:2], 0, *steps[2:]])
    by_filter = rows.view(rows.shape, [0, *(weights.strides[:2] if weights else (0, 0)), *[0] * (rows.rank - 3)])
    width = windows.shape[lanes]
    stride = maximum(windows.strides[lanes], 1)  # It can be less only where a row is one window.
    spread = _spread(stride)

    def launch(program: Program, out: Tensor) -> None:
        ends = zip(corners.shape, corners.strides, strict=True)
        source = abi.Sweep(
            data=windows,
            row_strides=rows.stride_table(range(rows.rank)),
            lane_stride=stride // spread,
            spread=spread,
            last_start=(width - 1) * stride + sum((size - 1) * maximum(step, 0) for size, step in ends),
            term_strides=windows.stride_table(range(first_tap, windows.rank)),
            terms=terms,
            restarts=chain_length,
            weights=weights or start,
            filter_strides=by_filter.stride_table(range(rows.rank)),
            weight_step=int(bool(weights)),
            initial=start,
        )
        share = rows.size * width * spread // (4 * plan.threads * LANES)
        vectors = minimum(maximum(share, _SMALLEST_TASK // terms + 4), abi.MAX_SWEEP_VECTORS)
        task_columns = minimum(width, vectors * LANES // spread)
        task_rows = vectors // ceil_div((task_columns - 1) * spread + 1, LANES)
        tasks = ceil_div(rows.size, task_rows) * ceil_div(width, task_columns)
        plan.call(sweeping.sweep, tasks, program, combine, source, (rows.size, width, task_rows, task_columns))

    return Part(lambda x: x.pick(innermost(lanes, x.rank)), launch)
