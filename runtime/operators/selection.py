"""Operators that choose elements by their values. All but TopK have shapes that depend on the data."""

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import COMPUTED_TYPES, EVERYTHING
from atc_det.runtime.kernels.interface.names import formulas, ranking
from atc_det.runtime.operators.control_flow import scalar, whole
from atc_det.runtime.operators.indexing import gather_elements
from atc_det.runtime.operators.registry import Host, Ints, operator
from atc_det.runtime.planning.evaluation import assign
from atc_det.runtime.planning.expressions import Expr, expr
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div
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
    _, first, inverse, counts = np.unique(keys, True, True, True, axis=0)
    if not sorted:
        order = np.argsort(first, stable=True)
        first, inverse, counts = first[order], np.argsort(order, stable=True)[inverse], counts[order]
    return [x.take(first, axis), *(part.reshape(-1).astype(np.int64) for part in (first, inverse, counts))][:outputs]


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
        rows = indices.size // counts[0]
        share = plan.grain_size(rows, 4 * x.shape[axis])
        plan.call(ranking.top_k, ceil_div(rows, share), indices, keys, rows, x.shape[axis], counts[0], share)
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
    overlap = constant(0 if iou_threshold is None else scalar(iou_threshold, "iou_threshold"), FLOAT32)
    is_candidate = scores == scores if score_threshold is None else scores > scalar(score_threshold, "score_threshold")
    found = np.argwhere(is_candidate)
    classes = found[:, 0] * scores.shape[1] + found[:, 1]
    found = found[np.lexsort((-scores[is_candidate], classes))]  # A stable sort, so ties keep their order.
    starts = np.flatnonzero(np.diff(classes, prepend=-1, append=-1)).astype(np.int64)

    plan = host.eager_plan()
    corners, kept = plan.empty((len(found), 4), FLOAT32), plan.empty((len(found),), INT64)
    chosen = constant(boxes[found[:, 0], found[:, 2]])
    for start, corner in zip(
        (0, 2), _corners(expr(chosen.narrow(1, 0, 2)), expr(chosen.narrow(1, 2, 2)), center_point_box), strict=True
    ):
        assign(plan, corners.narrow(1, start, 2), corner)
    plan.call(ranking.suppress, max(len(starts) - 1, 0), kept, corners, constant(starts), limit, overlap)
    return np.asarray(found[kept.value()[kept.value() >= 0]], np.int64)


def _corners(first: Expr, second: Expr, is_centred: int) -> tuple[Expr, Expr]:
    if is_centred:
        return first - second * 0.5, first + second * 0.5
    return first.map(formulas.minimum, second), first.map(formulas.maximum, second)
