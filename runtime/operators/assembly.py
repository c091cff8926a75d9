"""Operators that build a tensor out of pieces, or out of nothing."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from atc_det.runtime.errors import OperandError, require
from atc_det.runtime.ir.declarations import ALL_INPUTS, FIRST_INPUT
from atc_det.runtime.ir.element_types import COMPUTED_TYPES, DTYPE_OF_NUMBER
from atc_det.runtime.kernels.interface.names import formulas
from atc_det.runtime.operators.indexing import gather
from atc_det.runtime.operators.registry import Indices, Ints, Known, Shaped, operator, require_one_type
from atc_det.runtime.planning.evaluation import arange, assign, copy, evaluate, join, pad, reshape
from atc_det.runtime.planning.expressions import Expr, expr, where
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, hint, is_symbolic, maximum, none_negative, same
from atc_det.runtime.planning.tensor import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    Tensor,
    constant,
    from_words,
    replaced,
    wrap_axes,
    wrap_axis,
)

# Constant lists up to this length, which are most often parts of a shape, are joined while planning.
_LONGEST_SHAPE = 1024


@operator("Concat", moves=ALL_INPUTS)
def concatenate(plan: Plan, *inputs: Tensor, axis: int) -> Tensor:
    # Exporters write an empty list as a 1-D tensor, whatever the rank of the others.
    parts = [x for x in inputs if x.shape != (0,)] or [inputs[0]]
    largest = max(parts, key=lambda x: hint(x.size))
    axis = largest.axis(axis)
    forms = [(x.dtype, x.rank, replaced(x.shape, axis, 0)) for x in parts]
    require(
        all(form == forms[0] for form in forms),
        f"the shapes {[list(x.shape) for x in parts]} cannot be joined along axis {axis}",
    )
    are_known = all(x.buffer.array is not None and not is_symbolic(*x.shape, x.offset) for x in parts)
    if are_known and largest.rank == 1 and largest.size <= _LONGEST_SHAPE:
        return from_words([word for x in parts for word in x.words()], largest.dtype)
    out = plan.empty(replaced(largest.shape, axis, sum(x.shape[axis] for x in parts)), largest.dtype, largest.order)
    join(plan, out, parts, axis)
    return out


@operator("Tile", moves=FIRST_INPUT)
def tile(plan: Plan, x: Tensor, repeats: Ints) -> Tensor:
    require(len(repeats) == x.rank and none_negative(repeats), f"repeats {list(repeats)} do not fit the input")
    pairs = list(zip(repeats, x.shape, strict=True))
    copies = x.view([n for pair in pairs for n in pair], [n for stride in x.strides for n in (0, stride)])
    return reshape(plan, copies, [count * size for count, size in pairs])


@operator("Pad", moves=FIRST_INPUT, delegable=False)
def pad_with(
    plan: Plan,
    data: Tensor,
    pads: Ints,
    constant_value: Tensor | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    value: float = 0.0,
) -> Tensor:
    axes = range(data.rank) if axes is None else wrap_axes(axes, data.rank)
    require(len(pads) == 2 * len(axes), f"{len(axes)} axes need {2 * len(axes)} pads, not {len(pads)}")
    before, after = [0] * data.rank, [0] * data.rank
    for axis, first, last in zip(axes, pads, pads[len(axes) :], strict=False):
        size = data.shape[axis] + first + last
        require(size >= 0, f"the pads {list(pads)} remove more than {list(data.shape)} holds")
        data = data.narrow(axis, -min(0, first), max(data.shape[axis] + min(0, first) + min(0, last), 0))
        before[axis] = min(max(first, 0), size)
        after[axis] = size - before[axis] - data.shape[axis]
    require_one_type(data, constant_value if mode == "constant" else None)
    padded = [axis for axis in range(data.rank) if not (same(before[axis], 0) and same(after[axis], 0))]
    if not padded:
        return data
    if mode == "constant":
        filler = constant_value.split(()) if constant_value and constant_value.size else constant(value, data.dtype)
        return pad(plan, data, before, after, filler, data.order)
    for axis in padded:
        is_possible = data.shape[axis] > 0 or before[axis] == after[axis] == 0
        require(is_possible, f"an empty axis cannot be padded in {mode} mode")
    padded = [axis for axis in padded if data.shape[axis]]
    if mode == "edge" or all(maximum(before[axis], after[axis]) < data.shape[axis] for axis in padded):
        return _extend(plan, data, padded, before, after, mode)
    for axis in padded:
        data = gather(plan, data, _sources(plan, data.shape[axis], before[axis], after[axis], mode), axis=axis)
    return data


def _extend(plan: Plan, x: Tensor, axes: Sequence[int], before: Ints, after: Ints, mode: str) -> Tensor:
    """For borders that are each one view of the inside: edges, and others that are narrower than it."""
    out = plan.empty([sum(sizes) for sizes in zip(before, x.shape, after, strict=True)], x.dtype, x.order)
    filled = out.view(x.shape, out.strides, sum(width * step for width, step in zip(before, out.strides, strict=True)))
    assign(plan, filled, expr(x))
    for axis in reversed(axes):
        size = x.shape[axis]
        for edge, width, outwards in (0, before[axis], -1), (size - 1, after[axis], 1):
            if mode == "wrap":
                border = filled.narrow(axis, size if outwards > 0 else -width, width)
                assign(plan, border, expr(filled.narrow(axis, 0 if outwards > 0 else size - width, width)))
            elif not same(width, 0):  # The edge is copied onto itself, so that a width of 0 needs no other plan.
                inside = filled.narrow(axis, edge, width + 1, -outwards if mode == "reflect" else 0)
                assign(plan, filled.narrow(axis, edge, width + 1, outwards), expr(inside))
        filled = filled.narrow(axis, -before[axis], out.shape[axis])
    return out


def _sources(plan: Plan, size: int, before: int, after: int, mode: str) -> Tensor:
    """Which element each place of a padded axis takes."""
    maker = plan if is_symbolic(size, before, after) else plan.eager
    index = expr(arange(maker, before + size + after)) - before
    if mode == "reflect":
        phase = index % maximum(2 * size - 2, 1)
        return evaluate(maker, phase.map(formulas.minimum, phase.like(2 * size - 2) - phase))
    return evaluate(maker, index % size if mode == "wrap" else index.clip(0, size - 1))


@operator("ConstantOfShape", on_sizes=True)
def constant_of_shape(plan: Plan, shape: Ints, *, value: Array | None = None) -> Tensor:
    require(none_negative(shape), f"the shape {list(shape)} has a negative size")
    return (constant(0, FLOAT32) if value is None else constant(value).split(())).broadcast_to(tuple(shape))


@operator("Range", COMPUTED_TYPES)
def arithmetic_range(plan: Plan, start: Known, limit: Known, delta: Known, *, stash_type: Literal[1] = 1) -> Tensor:
    """Element i is start + i * delta. The 16-bit floats, which `stash_type` is about, arrive as float32."""
    require(start.size == limit.size == delta.size == 1, "start, limit and delta must be scalars")
    require(start.dtype == limit.dtype == delta.dtype != BOOL, "start, limit and delta must be numbers of one type")
    first, last, step = (expr(x.split(())) for x in (start, limit, delta))
    if start.dtype.kind == "i":
        span, stride = limit.words()[0] - start.words()[0], delta.words()[0]
        require(stride != 0, f"no range spans {span} in steps of 0")
        count = ceil_div(span, stride)
    else:
        steps = ((last.cast(FLOAT64) - first.cast(FLOAT64)) / step.cast(FLOAT64)).map(formulas.ceil)
        if not evaluate(plan.eager, abs(steps) < np.inf).words()[0]:
            raise OperandError(f"no range spans {limit.value() - start.value()} in steps of {delta.value()}")
        count = evaluate(plan.eager, steps.cast(INT64)).words()[0]
    return evaluate(plan, expr(arange(plan, max(count, 0))).cast(start.dtype) * step + first)


def _by_diagonal(plan: Plan, x: Tensor, function: Callable[[Expr], Expr]) -> Tensor:
    """A matrix like `x` of a function of column - row, which is computed once for each diagonal."""
    rows, columns = x.shape[-2:]
    values = evaluate(plan, function(expr(arange(plan, rows + columns)) - rows))
    return values.view((rows, columns), (-1, 1), rows)


@operator("Trilu", COMPUTED_TYPES, delegable=True)
def triangle(plan: Plan, x: Tensor, k: Indices | None = None, *, upper: int = 1) -> Tensor:
    require(x.rank >= 2, "the input must have rank 2 or more")
    limit = expr(k.split(())) if k else 0
    is_kept = _by_diagonal(plan, x, lambda diagonal: diagonal >= limit if upper else diagonal <= limit)
    return evaluate(plan, where(expr(is_kept), expr(x), 0))


@operator("EyeLike")
def eye_like(plan: Plan, x: Shaped, *, dtype: int = 0, k: int = 0) -> Tensor:
    require(x.rank == 2, "the input must have rank 2")
    wanted = DTYPE_OF_NUMBER.get(dtype, x.dtype)
    return copy(plan, _by_diagonal(plan, x, lambda diagonal: diagonal.equals(k).cast(wanted)))


@operator("OneHot", COMPUTED_TYPES, delegable=True)
def one_hot(plan: Plan, indices: Tensor, depth: Known, values: Tensor, *, axis: int = -1) -> Tensor:
    require(
        depth.size == 1
        and 0 < (number := depth.words()[0] if depth.dtype.kind == "i" else depth.value().item()) < 2**48
        and values.size == 2,
        "it needs a positive depth and two values",
    )
    axis, size, choices = (
        wrap_axis(axis, indices.rank + 1),
        number if is_symbolic(number) else int(number),
        reshape(plan, values, [2]),
    )
    index = expr(indices.split([*indices.shape[:axis], 1, *indices.shape[axis:]])).cast(INT64)
    is_hot = where(index < 0, index + size, index).equals(expr(arange(plan, size, axis, indices.rank + 1)))
    return evaluate(plan, where(is_hot, expr(choices.at(0, 1)), expr(choices.at(0, 0))))
