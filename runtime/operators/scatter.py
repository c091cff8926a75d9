"""Operators that write elements by index. With no reduction, the last update of an element wins."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import COMPUTED_TYPES
from atc_det.runtime.kernels.interface.abi import LANES, MAXIMUM, MINIMUM, PRODUCT, Groups, Reducer
from atc_det.runtime.kernels.interface.names import scans
from atc_det.runtime.operators import onnx_bodies
from atc_det.runtime.operators.arithmetic import extremes, total
from atc_det.runtime.operators.indexing import gather_elements, gather_nd, out_of_range, within
from atc_det.runtime.operators.registry import Indices, Ints, operator, require_one_type
from atc_det.runtime.planning.evaluation import arange, assign, copy, dense, evaluate, reshape
from atc_det.runtime.planning.expressions import Expr, expr
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.reductions import for_type
from atc_det.runtime.planning.sizes import ceil_div, maximum, minimum, none_negative
from atc_det.runtime.planning.tensor import BOOL, INT64, UINT8, Tensor, constant, dense_strides, replaced

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]


@operator("ScatterND", COMPUTED_TYPES, recipe="{scatter}", onnx_body=onnx_bodies.scatter_mean("ScatterND"))
def scatter_nd(
    plan: Plan, data: Tensor, indices: Indices, updates: Tensor, *, reduction: Reduction = "none", summation: Reducer
) -> Tensor:
    require(
        indices.rank and updates.shape == (*indices.shape[:-1], *data.shape[indices.shape[-1] :]),
        f"updates of shape {list(updates.shape)} do not fit indices {list(indices.shape)} and data {list(data.shape)}",
    )
    places = _numbered(plan, data.shape[: indices.shape[-1]])
    return _scatter(plan, data, places.size, gather_nd(plan, places, indices), updates, reduction, summation)


@operator("Scatter", COMPUTED_TYPES, recipe="{scatter}")
@operator("ScatterElements", COMPUTED_TYPES, recipe="{scatter}", onnx_body=onnx_bodies.scatter_mean("ScatterElements"))
def scatter_elements(
    plan: Plan,
    data: Tensor,
    indices: Indices,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
    summation: Reducer,
) -> Tensor:
    require(updates.shape == indices.shape, f"updates {list(updates.shape)} do not fit indices {list(indices.shape)}")
    axis, strides = data.axis(axis), dense_strides(data.shape)

    def offsets(along: int, size: int) -> Expr:
        return expr(arange(plan, size, along, data.rank)) * strides[along]

    # The look-up checks the indices, and counts the negative ones from the end.
    places = evaluate(plan, offsets(axis, data.shape[axis])).broadcast_to(data.shape)
    chosen = expr(gather_elements(plan, places, indices, axis=axis))
    others = [offsets(other, size) for other, size in enumerate(indices.shape) if other != axis]
    targets = evaluate(plan, chosen + total(*others) if others else chosen)
    return _scatter(plan, data, data.size, targets, updates, reduction, summation)


@operator("TensorScatter")
def scatter_into_cache(
    plan: Plan,
    cache: Tensor,
    update: Tensor,
    write_indices: Indices | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis, starts = cache.axis(axis), write_indices or constant(0, INT64).broadcast_to(cache.shape[:1])
    require(
        axis > 0
        and update.rank == cache.rank
        and update.shape == replaced(cache.shape, axis, update.shape[axis])
        and starts.shape == cache.shape[:1],
        f"an update of shape {list(update.shape)} does not fit a cache of shape {list(cache.shape)} and its indices",
    )
    first = expr(starts.split(replaced((1,) * (axis + 1), 0, starts.size)))
    steps = first + expr(arange(plan, update.shape[axis], axis, axis + 1))
    indices = within(plan, steps % cache.shape[axis] if mode == "circular" else steps, cache.shape[axis])
    places = _numbered(plan, cache.shape[: axis + 1])
    targets = gather_elements(plan, places, indices.broadcast_to(update.shape[: axis + 1]), axis=axis)
    return _overwritten(plan, cache, places.size, targets, update)


@operator("MaxUnpool", recipe="of updates to one element, the last wins")
def max_unpool(
    plan: Plan,
    x: Tensor,
    indices: Indices,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    rank = len(kernel_shape)
    pads, strides = pads or [0] * 2 * rank, strides or [1] * rank
    require(x.rank == rank + 2 and x.shape == indices.shape, "the input, indices and kernel differ in shape or rank")
    require(len(pads) == 2 * rank and len(strides) == rank, "strides or pads miss an axis")
    sizes = [(x.shape[2 + i] - 1) * strides[i] + kernel_shape[i] - pads[i] - pads[rank + i] for i in range(rank)]
    shape = tuple(output_shape or (*x.shape[:2], *sizes))
    require(none_negative(shape), f"no tensor can have the shape {list(shape)}")
    zeros = constant(0, x.dtype).broadcast_to(shape)
    return _overwritten(plan, zeros, zeros.size, evaluate(plan, expr(indices).cast(INT64)), x)


def _numbered(plan: Plan, shape: Sequence[int]) -> Tensor:
    """Looking indices up in this checks their range and turns them into row numbers."""
    return arange(plan, math.prod(shape)).split(shape)


def _overwritten(plan: Plan, data: Tensor, rows: int, targets: Tensor, updates: Tensor) -> Tensor:
    require_one_type(data, updates)
    out, sources = copy(plan, data), dense(plan, updates).as_bits()
    if targets.size:
        arguments = out.as_bits(), rows, sources, dense(plan, targets), targets.size, updates.size // targets.size
        plan.call(scans.overwrite, 1, *arguments, problem=out_of_range([rows]))
    return out


def _scatter(
    plan: Plan, data: Tensor, rows: int, targets: Tensor, updates: Tensor, reduction: Reduction, summation: Reducer
) -> Tensor:
    """Takes `data` as `rows` rows. Each is reduced with its updates, in their order."""
    if reduction == "none" or data.size == 0:
        return _overwritten(plan, data, rows, targets, updates)
    require_one_type(data, updates)
    dtype = INT64 if reduction == "mean" and data.dtype.kind in "iu" and data.dtype.itemsize < 8 else data.dtype
    if dtype == BOOL:
        dtype, reduction = UINT8, "max" if reduction in ("add", "max") else "min"
    lowest, highest = extremes(dtype)
    reducer, neutral = {"mul": (PRODUCT, 1), "max": (MAXIMUM, lowest), "min": (MINIMUM, highest)}.get(
        reduction, (summation, 0)
    )
    groups = _grouped(plan, rows, targets)
    out = _reduced(plan, expr(data).cast(dtype), rows, groups, expr(updates).cast(dtype), reducer, neutral)
    result = expr(out.split([rows, data.size // rows]))
    if reduction == "mean":
        own, others = (expr(constant(1, INT64).broadcast_to((size, 1))) for size in (rows, targets.size))
        sizes = expr(_reduced(plan, own, rows, groups, others, summation, 0)).cast(dtype)
        result = (result if dtype.kind == "f" else result - result % sizes) / sizes
    return reshape(plan, evaluate(plan, result.cast(data.dtype)), data.shape)


def _grouped(plan: Plan, rows: int, targets: Tensor) -> Groups:
    most = minimum(rows, targets.size)
    groups = Groups(
        plan.empty([most + 1], INT64), plan.empty([most + 1], INT64), plan.empty([targets.size], INT64), most
    )
    plan.call(scans.group, 1, groups, plan.empty([rows], INT64), dense(plan, targets), targets.size)
    return groups


def _reduced(
    plan: Plan, data: Expr, rows: int, groups: Groups, updates: Expr, reducer: Reducer, neutral: float
) -> Tensor:
    out = plan.empty(data.shape, data.dtype)
    assign(plan, out, data)
    width, terms = out.size // rows, groups.most + groups.order.size
    spare = plan.empty([terms, minimum(width, LANES)], out.dtype)
    share = plan.grain_size(groups.most, maximum(width, LANES) * (terms // maximum(groups.most, 1)))
    arguments = out, dense(plan, evaluate(plan, updates)), width, groups, spare, constant(neutral, out.dtype), share
    plan.call(scans.reduce_groups, ceil_div(groups.most, share), for_type(reducer, out.dtype), *arguments)
    return out
