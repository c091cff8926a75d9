"""Operators that read elements by index. An index out of range is an error."""

import math
from collections.abc import Sequence

from atc_det.runtime.errors import require
from atc_det.runtime.ir.declarations import FIRST_INPUT
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.names import lookup
from atc_det.runtime.operators.registry import Indices, operator
from atc_det.runtime.planning.evaluation import arange, copy, dense, evaluate
from atc_det.runtime.planning.expressions import Expr, expr, where
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, is_symbolic
from atc_det.runtime.planning.tensor import INT64, Tensor, from_words, replaced


@operator("Gather", moves=FIRST_INPUT)
def gather(plan: Plan, data: Tensor, indices: Indices, *, axis: int = 0) -> Tensor:
    axis = data.axis(axis)
    size = data.shape[axis]
    is_listed = data.rank == 1 and bool(data.buffer.symbols) and not is_symbolic(*data.shape, *indices.shape)
    if indices.buffer.array is not None and indices.dtype.kind == "i" and (indices.rank == 0 or is_listed):
        require(all(-size <= index < size for index in indices.words()), out_of_range([size]))
        picked = [data.at(axis, index + size if index < 0 else index) for index in indices.words()]
        return from_words([x.words()[0] for x in picked], data.dtype, indices.shape) if indices.rank else picked[0]
    if indices.rank == 1 and (order := data.order) != tuple(range(data.rank)):  # Channels-last data stays so.
        return gather(plan, dense(plan, data.pick(order)), indices, axis=order.index(axis)).unpick(order)
    data, indices = _with_dense_tail(plan, data, axis + 1), _as_int64(plan, indices)
    slices = (*data.shape[:axis], *indices.shape)
    starts = data.view(slices, (*data.strides[:axis], *[0] * indices.rank))
    return _look_up(plan, data, [axis], starts, indices.broadcast_to(slices), data.shape[axis + 1 :])


def within(plan: Plan, indices: Expr, size: int) -> Tensor:
    """Checks indices that may not count from the end, and gives them as int64."""
    wide = indices.cast(INT64)
    return gather(plan, arange(plan, size), evaluate(plan, where(wide < 0, wide.like(size), wide)))


@operator("GatherElements", moves=FIRST_INPUT)
def gather_elements(plan: Plan, data: Tensor, indices: Indices, *, axis: int = 0) -> Tensor:
    axis = data.axis(axis)
    require(
        data.rank == indices.rank and all(a == axis or indices.shape[a] <= data.shape[a] for a in range(data.rank)),
        f"indices of shape {list(indices.shape)} do not fit data of shape {list(data.shape)}",
    )
    starts = data.view(indices.shape, replaced(data.strides, axis, 0))
    return _look_up(plan, data, [axis], starts, _as_int64(plan, indices), ())


@operator("GatherND", moves=FIRST_INPUT)
def gather_nd(plan: Plan, data: Tensor, indices: Indices, *, batch_dims: int = 0) -> Tensor:
    require(
        0 <= batch_dims < indices.rank
        and batch_dims + indices.shape[-1] <= data.rank
        and data.shape[:batch_dims] == indices.shape[:batch_dims],
        f"indices of shape {list(indices.shape)} do not fit data of shape {list(data.shape)}",
    )
    tail = batch_dims + indices.shape[-1]
    data, firsts = (
        _with_dense_tail(plan, data, tail),
        dense(plan, _as_int64(plan, indices)).pick(range(indices.rank - 1)),
    )
    starts = data.view(firsts.shape, (*data.strides[:batch_dims], *[0] * (firsts.rank - batch_dims)))
    return _look_up(plan, data, range(batch_dims, tail), starts, firsts, data.shape[tail:])


@operator("ReverseSequence", moves=FIRST_INPUT)
def reverse_sequence(plan: Plan, x: Tensor, lengths: Indices, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    require(x.rank >= 2 and {batch_axis, time_axis} == {0, 1}, "the batch and time axes must be the first two")
    require(lengths.shape == (x.shape[batch_axis],), f"there are {lengths.size} lengths for {x.shape[batch_axis]} rows")
    lengths = within(plan, expr(lengths), x.shape[time_axis] + 1)
    ends = expr(lengths.split(replaced((1, 1), batch_axis, lengths.size)))
    times = expr(arange(plan, x.shape[time_axis], time_axis, 2))
    sources, x = evaluate(plan, where(times < ends, ends - 1 - times, times)), _with_dense_tail(plan, x, 2)
    starts = x.view(x.shape[:2], replaced(x.strides[:2], time_axis, 0))
    return _look_up(plan, x, [time_axis], starts, sources, x.shape[2:])


def _look_up(
    plan: Plan, data: Tensor, axes: Sequence[int], starts: Tensor, indices: Tensor, slice_shape: Sequence[int]
) -> Tensor:
    """For each element of `starts`, copies the dense slice that `indices` selects from there along `axes`."""
    out = plan.empty((*starts.shape, *slice_shape), data.dtype)
    indexed, length, every_axis = data.pick(axes), math.prod(slice_shape), range(starts.rank)
    table = abi.Indices(
        indices, indices.stride_table(every_axis), len(axes), list(indexed.shape), list(indexed.strides)
    )
    share = plan.grain_size(starts.size, length + 4)
    arguments = out.as_bits(), data.as_bits(), starts.stride_table(every_axis), table, length, starts.size, share
    plan.call(lookup.look_up, ceil_div(starts.size, share), *arguments, problem=out_of_range(indexed.shape))
    return out


def out_of_range(sizes: Sequence[int]) -> str:
    return f"an index is out of range for a size of {' by '.join(map(str, sizes))}"


def _with_dense_tail(plan: Plan, data: Tensor, first: int) -> Tensor:
    return data if data.pick(range(first, data.rank)).is_dense else copy(plan, data)


def _as_int64(plan: Plan, indices: Tensor) -> Tensor:
    return evaluate(plan, expr(indices).cast(INT64))
