"""Operators that choose elements by their values. All but TopK have shapes that depend on the data."""

import math

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import COMPUTED_TYPES, EVERYTHING
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.names import formulas, ranking
from atc_det.runtime.operators.control_flow import scalar, whole
from atc_det.runtime.operators.indexing import gather_elements
from atc_det.runtime.operators.registry import Host, Ints, operator
from atc_det.runtime.planning.evaluation import assign
from atc_det.runtime.planning.expressions import expr
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, minimum
from atc_det.runtime.planning.tensor import BOOL, FLOAT32, INT64, UINT64, Array, Tensor, constant, wrap_axis


@operator("NonZero", COMPUTED_TYPES, delegable=True)
def non_zero(host: Host, x: Array) -> Array:
    return np.ascontiguousarray(np.argwhere(x).T, np.int64)


@operator("Compress", EVERYTHING)
def compress(host: Host, x: Array, condition: Array, *, axis: int | None = None) -> Array:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, wrap_axis(axis, x.ndim))
    require(condition.ndim == 1 and condition.dtype == BOOL, "the condition must be bool, and have rank 1")
    return np.compress(condition[: x.shape[axis]], x, axis)


@operator(
    "Unique",
    COMPUTED_TYPES,
    recipe="the zeros are equal, and so are NaNs, which sort last",
    outputs=(1, 4),
    delegable=True,
)
def unique(host: Host, x: Array, *, axis: int | None = None, sorted: int = 1, outputs: int) -> list[Array]:
    """Equal elements are represented by the first. The zeros are equal, and so are all NaNs, which sort last."""
    x, axis = (x.reshape(-1), 0) if axis is None else (x, wrap_axis(axis, x.ndim))
    plan = host.eager_plan()
    slices = np.moveaxis(_keys(plan, constant(x), largest=True).value(), axis, 0)
    keys = slices.reshape(len(slices), slices[:1].size)
    order = _sorting_order(keys)
    ranked = keys[order]
    is_new = np.concatenate([np.ones(len(keys), BOOL)[:1], (ranked[1:] != ranked[:-1]).any(1)])
    starts = np.flatnonzero(is_new)
    first, counts = np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys))
    inverse = np.empty_like(order)
    inverse[order] = np.repeat(np.arange(len(starts)), counts)
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return [x.take(first, axis), *(part.astype(np.int64) for part in (first, inverse, counts))][:outputs]


def _sorting_order(keys: Array) -> Array:
    """Of the rows of a matrix of int64. Equal rows come in any order."""
    if keys.shape[1] == 1:
        return np.argsort(keys[:, 0])
    if keys.size == 0:
        return np.arange(len(keys))
    # As big-endian bytes, rows compare with no call for each element.
    return np.argsort((keys ^ -(2**63)).astype(">i8", order="C").view(f"S{8 * keys.shape[1]}")[:, 0])


def _keys(plan: Plan, x: Tensor, largest: bool) -> Tensor:
    """Dense integers, the highest for the most wanted element."""
    keys = expr(x).map(ranking.float_key, dtype=INT64) if x.dtype.kind == "f" else expr(x).cast(INT64)
    if x.dtype == UINT64:
        keys = keys.map(formulas.bitwise_xor, -(2**63))
    out = plan.empty(x.shape, INT64)
    assign(plan, out, keys if largest else ~keys)
    return out


@operator(
    "TopK",
    COMPUTED_TYPES,
    recipe="sorted, with the lowest index first among equals; NaN is the highest",
    outputs=(2, 2),
)
def top_k(
    plan: Plan, x: Tensor, k: Ints | int, *, axis: int = -1, largest: int = 1, sorted: int = 1, outputs: int
) -> list[Tensor]:
    """The result is sorted even where it need not be."""
    axis, counts = x.axis(axis), [k] if isinstance(k, int) else k
    require(len(counts) == 1 and 0 <= counts[0] <= x.shape[axis], f"k is {k}, on an axis of {x.shape[axis]}")
    order = [*(other for other in range(x.rank) if other != axis), axis]
    keys = _keys(plan, x.pick(order), bool(largest))
    indices = plan.empty((*keys.shape[:-1], counts[0]), INT64)
    if indices.size:
        rows, length = math.prod(keys.shape[:-1]), x.shape[axis]
        share = plan.grain_size(rows, 4 * length)
        tasks = ceil_div(rows, share)
        spare = plan.empty([tasks, 2, minimum(length, abi.SORTED_SHARE * counts[0])], INT64)
        plan.call(ranking.top_k, tasks, indices, keys, rows, length, counts[0], share, spare)
    indices = indices.unpick(order)
    return [gather_elements(plan, x, indices, axis=axis), indices]


@operator(
    "NonMaxSuppression",
    frozenset({FLOAT32, INT64}),
    recipe="boxes by falling score, with the lowest index first among equals",
)
def non_max_suppression(
    host: Host,
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    require(
        scores.ndim == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4),
        f"boxes of shape {list(boxes.shape)} do not fit scores of shape {list(scores.shape)}",
    )
    require(boxes.dtype == scores.dtype == FLOAT32, "the boxes and scores must be float32")
    limit = 0 if max_output_boxes_per_class is None else whole(max_output_boxes_per_class, "the number of boxes")
    given = {"iou_threshold": iou_threshold, "score_threshold": score_threshold}
    thresholds = constant([0 if value is None else scalar(value, name) for name, value in given.items()], FLOAT32)
    plan, (batch, classes, length) = host.eager_plan(), scores.shape
    if (limit := min(limit, length)) <= 0:
        return np.empty((0, 3), INT64)
    counts, kept = plan.empty([batch * classes], INT64), plan.empty([batch, classes, limit], INT64)
    work = abi.Suppression(
        counts,
        kept,
        plan.empty([*kept.shape, 4], FLOAT32),
        plan.empty(scores.shape, INT64),
        constant(boxes),
        constant(scores),
        classes,
        length,
        limit,
        center_point_box,
        thresholds,
        score_threshold is not None,
    )
    plan.call(ranking.suppress, counts.size, work)
    found = np.argwhere(np.arange(limit) < counts.value().reshape(batch, classes, 1))
    return np.column_stack([found[:, :2], kept.value()[tuple(found.T)]]).astype(np.int64)
