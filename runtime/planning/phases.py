"""A transposed convolution as plain ones, which need no overlap-add.

The outputs whose positions are equal modulo the strides are a phase. The same taps land on all of them, so a phase is
a convolution of stride 1 with those taps. Its chain restarts at each tap, which is the recipe's own order of sums.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.interface.abi import CHAIN_LENGTH, LANES
from atc_det.runtime.kernels.interface.names import sliding
from atc_det.runtime.planning.evaluation import Part, dense, in_parts, pad
from atc_det.runtime.planning.expressions import Epilogue
from atc_det.runtime.planning.filters import filter_lanes, filter_rows, grouped_result, is_depthwise, packed_filters
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import multiply
from atc_det.runtime.planning.sizes import ceil_div, hint, is_symbolic, maximum
from atc_det.runtime.planning.sliding import slide, sweep, usual_size
from atc_det.runtime.planning.tensor import Tensor, constant
from atc_det.runtime.planning.windows import CHANNELS, Axis, by_group, innermost, is_dense_along, windows_of

# Each is a kernel call.
_MAX_PHASES = 64
# Of the products, the share that may be spent on padding.
_MAX_WASTE = 0.5
# The multiply-adds for each run of an overlap-add, from which its passes cost less than empty lanes.
_DEEP = 512


class _Phase(NamedTuple):
    """Along one axis. The first of its `taps` brings the input at `source` to the output at `first`."""

    first: int
    stride: int
    taps: range
    source: int
    windows: Axis


def has_phases(plan: Plan, x: Tensor, w: Tensor, axes: Sequence[Axis], group: int) -> bool:
    """Whether `convolve_phases` gives the recipe's bits, and is the faster way. `axes` lead from the result to `x`."""
    depth, filters = w.shape[0] // group, w.shape[1]
    if not (w.is_constant and w.size and x.dtype == w.dtype and depth <= CHAIN_LENGTH and x.size):
        return False
    if math.prod(axis.stride for axis in axes) > _MAX_PHASES or is_symbolic(*(axis.before for axis in axes)):
        return False
    if not all(axis.taps >= axis.stride and math.gcd(axis.stride, axis.dilation) == 1 for axis in axes):
        return False  # No tap lands on some phase.
    work = math.prod(1 + hint(a.size - a.outputs * a.stride) / a.stride / usual_size(a.outputs) for a in axes)
    # Few filters fill a product's lanes only with the taps beside them.
    is_narrow = filters < LANES // 2 and depth * filters * axes[-1].stride >= _DEEP
    return work <= 1 + _MAX_WASTE and not is_narrow and plan.precomputed(_is_finite, w)


def _is_finite(plan: Plan, w: Tensor) -> bool:
    """Only then do taps on the padding, which the recipe leaves out, add nothing."""
    return bool(np.isfinite(w.value()).all())


def _phases(axis: Axis) -> list[_Phase]:
    phases = []
    for first in range(axis.stride):
        tap = (first + axis.before) * pow(axis.dilation, -1, axis.stride) % axis.stride
        taps, outputs = range(tap, axis.taps, axis.stride), ceil_div(axis.size - first, axis.stride)
        windows = replace(Axis.unpooled(outputs), taps=len(taps), dilation=-axis.dilation)
        if outputs > 0:
            source = (first + axis.before - tap * axis.dilation) // axis.stride
            phases.append(_Phase(first, axis.stride, taps, source, windows))
    return phases


def convolve_phases(plan: Plan, x: Tensor, w: Tensor, axes: Sequence[Axis], group: int, epilogue: Epilogue) -> Tensor:
    depth, filters = w.shape[0] // group, w.shape[1]
    plain_shape = (group * filters, depth, *(ceil_div(axis.taps, axis.stride) for axis in axes))
    lanes = filter_lanes(x, [Axis.unpooled(axis.outputs) for axis in axes], group, plain_shape)
    order = innermost(lanes, x.rank)
    before = [0, 0, *(max((axis.extent - 1 - axis.before) // axis.stride, 0) for axis in axes)]
    after = [0, 0, *(maximum((axis.size - 1 + axis.before) // axis.stride + 1 - axis.outputs, 0) for axis in axes)]
    if any(before + after) or not is_dense_along(x, lanes):
        x = pad(plan, x, before, after, constant(0, x.dtype), order)
    grouped = w.split([group, depth, filters, *w.shape[2:]]).pick([0, *range(3, w.rank + 1), 1, 2])

    def part_of(phases: Sequence[_Phase]) -> Part:
        corner, own = x, grouped
        for index, phase in enumerate(phases, 2):
            corner = corner.narrow(index, before[index] + phase.source, 1)
            own = own.narrow(index - 1, phase.taps.start, len(phase.taps), phase.stride)
        windows = windows_of(corner, [phase.windows for phase in phases])
        if lanes != CHANNELS:
            combine, chain_length = (sliding.sum_of_products, 0) if depth == 1 else (sliding.weighted_sum, depth)
            whole = sweep(plan, by_group(windows, group), lanes, 0, combine, filter_rows(plan, own), chain_length)
        elif is_depthwise(group, plain_shape):
            by_tap = plan.precomputed(dense, own.pick([*range(1, own.rank - 2), 0]))
            whole = slide(plan, windows, 0, sliding.sum_of_products, by_tap)
        else:
            packed, arrange = plan.precomputed(packed_filters, own, own.rank - 2), partial(grouped_result, groups=group)
            whole = multiply(plan, by_group(windows, group), packed, 1, own.rank - 2, depth, arrange)
        return Part(lambda result: whole.arrange(_outputs_of(result, phases)), whole.launch)

    parts = [part_of(phases) for phases in itertools.product(*map(_phases, axes))]
    shape = (x.shape[0], group * filters, *(axis.size for axis in axes))
    return in_parts(plan, shape, x.dtype, epilogue, parts, order)


def _outputs_of(result: Tensor, phases: Sequence[_Phase]) -> Tensor:
    for index, phase in enumerate(phases, 2):
        result = result.narrow(index, phase.first, phase.windows.outputs, phase.stride)
    return result
