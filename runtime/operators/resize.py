"""Resize and Upsample, one axis at a time. Their tables follow from sizes, and are made on the tape if those vary."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import COMPUTED_TYPES
from atc_det.runtime.kernels.interface.names import formulas
from atc_det.runtime.operators.arithmetic import total
from atc_det.runtime.operators.extents import require_steps
from atc_det.runtime.operators.indexing import gather
from atc_det.runtime.operators.registry import Ints, Known, operator
from atc_det.runtime.planning.evaluation import arange, assign, evaluate, reshape
from atc_det.runtime.planning.expressions import Expr, expr, where
from atc_det.runtime.planning.interpolation import interpolate
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import hint, is_symbolic, maximum, minimum, none_negative, same
from atc_det.runtime.planning.tensor import (
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Tensor,
    constant,
    from_words,
    replaced,
    wrap_axes,
)

Mode: TypeAlias = Literal["nearest", "linear", "cubic"]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Transform: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]

# A float32 is held as the word of its bits, which may be symbolic. Those of positive floats are ordered as the floats.
_ONE, _INFINITY, _SIGN = 0x3F800000, 0x7F800000, 0x80000000
# float32 holds every integer up to the first. Up to the second, no place is rounded into a neighbour's interval.
_EXACT_INTEGERS, _EXACT_PLACES = 1 << 24, 1 << 20
_LARGEST_SIMPLE_TERM = 256
# With these, a whole-number enlargement repeats each element.
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (transform, rounding)
    for transform in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    for rounding in ("round_prefer_floor", "round_prefer_ceil")
}


def _float(word: int) -> Expr:
    return expr(from_words([word], FLOAT32, ()))


def _word(plan: Plan, x: Expr) -> int:
    return evaluate(plan.eager, x).words()[0]


def _ratio(scale: int) -> tuple[int, int] | None:
    """A fixed scale as a fraction, if its terms are small."""
    ratio = None if is_symbolic(scale) else np.uint32(scale).view(FLOAT32).as_integer_ratio()
    return ratio if ratio and max(ratio) <= _LARGEST_SIMPLE_TERM else None


@dataclass(frozen=True)
class _Axis:
    """`scale`, `start` and `end` are words. With no `scale`, it is the quotient of the sizes."""

    number: int
    size: int
    outputs: int
    scale: int | None
    start: int
    end: int

    @property
    def is_kept(self) -> bool:
        is_whole = (self.scale is None or self.scale == _ONE) and self.end == _ONE and self.start in (0, _SIGN)
        return is_whole and self.outputs == self.size

    @property
    def factor(self) -> Expr:
        return _float(_ONE).like(self.outputs) / self.size if self.scale is None else _float(self.scale)

    @property
    def repeats(self) -> int:
        """The scale if that is a whole number at every shape that the plan serves, and else 0."""
        if self.scale is None:
            count = 0 if hint(self.outputs) % hint(self.size) else hint(self.outputs) // hint(self.size)
        else:
            count = ratio[0] if (ratio := _ratio(self.scale)) and ratio[1] == 1 else 0
        return count if same(self.outputs, count * self.size) and self.outputs <= _EXACT_PLACES else 0

    def maker(self, plan: Plan) -> Plan:
        return plan if is_symbolic(self.size, self.outputs, self.scale, self.start, self.end) else plan.eager

    def places(self, plan: Plan, transform: Transform) -> Expr:
        """Where each output lies in the input. In float32, as in ONNX Runtime, since the nearest depends on it."""
        x, scale = expr(arange(plan, self.outputs)).cast(FLOAT32), self.factor
        size, last = x.like(self.size), x.like(self.size - 1)
        if transform == "asymmetric":
            return x / scale
        if transform == "tf_half_pixel_for_nn":
            return (x + 0.5) / scale
        if transform == "tf_crop_and_resize":
            start, end = _float(self.start), _float(self.end)
            if self.outputs == 1:
                return x + (start + end) * 0.5 * last
            return start * last + x * (end - start) * last / (self.outputs - 1)
        if transform in ("align_corners", "pytorch_half_pixel") and self.outputs == 1:
            return x
        if transform == "align_corners":
            return x * last / (self.outputs - 1)
        if transform == "half_pixel_symmetric":
            return size / 2 * (x.like(1) - x.like(self.outputs) / (scale * size)) + (x + 0.5) / scale - 0.5
        return (x + 0.5) / scale - 0.5

    def clamped(self, plan: Plan, indices: Expr) -> Tensor:
        return evaluate(plan, indices.cast(INT64).clip(0, self.size - 1))


def _scaled(plan: Plan, size: int, scale: int) -> int:
    if (ratio := _ratio(scale)) and size * ratio[0] <= _EXACT_INTEGERS:
        return size * ratio[0] // ratio[1]
    return _word(plan, (_float(scale) * size).cast(INT64))


def _axes(
    plan: Plan, x: Tensor, axes: list[int], roi: Tensor | None, scales: Tensor | None, sizes: Ints | None, policy: str
) -> list[_Axis]:
    old, count = [x.shape[axis] for axis in axes], len(axes)
    require(bool(sizes) != (scales is not None and scales.size > 0), "exactly one of scales and sizes must be given")
    fits = len(sizes) == count if sizes else scales and scales.shape == (count,)
    require(fits and (not roi or roi.shape == (2 * count,)), f"scales, sizes or roi do not fit {count} axes")
    given, crop = (
        evaluate(plan.eager, expr(each).cast(FLOAT32)).words() if each else []
        for each in (None if sizes else scales, roi)
    )
    is_valid = all(each % _SIGN < _INFINITY for each in given + crop) and all(each <= _SIGN for each in given)
    require(is_valid and none_negative(sizes or ()), "a scale or size is not valid")
    factors: list[int | None]
    if not sizes:
        factors, new = [*given], [_scaled(plan, *pair) for pair in zip(old, given, strict=True)]
    elif policy == "stretch":
        factors, new = [None] * count, list(sizes)
    else:
        pairs = zip(sizes, old, strict=True)
        quotients = (_word(plan, _float(_ONE).like(wanted) / size) if size else _ONE for wanted, size in pairs)
        scale = reduce(minimum if policy == "not_larger" else maximum, quotients)
        factors, new = [scale] * count, [_word(plan, (_float(scale) * size + 0.5).cast(INT64)) for size in old]
    require(all(size < 2**31 for size in new), "the result would be too large")
    crop = crop or [0] * count + [_ONE] * count
    found = map(_Axis, axes, old, new, factors, crop[:count], crop[count:])
    return sorted((axis for axis in found if not axis.is_kept), key=lambda axis: -axis.number)


def _nearest(places: Expr, rounding: Rounding) -> Expr:
    wide = places.cast(FLOAT64)
    if rounding in ("floor", "round_prefer_ceil"):
        return (wide if rounding == "floor" else wide + 0.5).map(formulas.floor)
    return (wide if rounding == "ceil" else wide - 0.5).map(formulas.ceil)


@dataclass(frozen=True)
class _Filter:
    is_cubic: bool
    a: float
    antialias: int
    exclude_outside: int

    def taps(self, plan: Plan, axis: _Axis, places: Tensor) -> tuple[Tensor, Expr]:
        """Indices and float64 weights, as [tap, output]."""
        reach, shrink, a = 1 + self.is_cubic, None, self.a
        if self.antialias:
            shrink = _float(minimum(_word(plan, axis.factor), _ONE)).cast(FLOAT64)
            reach = int(_word(plan, (shrink.like(reach) / shrink).map(formulas.ceil).cast(INT64)))
            require_steps(2 * reach, "taps")
        wide, steps = expr(places).cast(FLOAT64), constant(np.arange(1 - reach, 1 + reach)[:, None], FLOAT64)
        indices = expr(evaluate(plan, wide.map(formulas.floor) + expr(steps)))
        d = abs(indices - wide) * shrink if shrink else abs(indices - wide)
        if self.is_cubic:
            near, far = (d * (a + 2) - (a + 3)) * d * d + 1, ((d * a - 5 * a) * d + 8 * a) * d - 4 * a
            weights = where(d <= 1, near, where(d < 2, far, 0))
        else:
            weights = where(d < 1, d.like(1) - d, 0)
        if self.exclude_outside:
            weights = where((indices >= 0) & (indices < axis.size), weights, 0)
        if self.exclude_outside or self.antialias:
            table = evaluate(plan, weights)
            sums = total(*(expr(table.at(0, tap)) for tap in range(2 * reach)))
            weights = expr(table) / where(sums.equals(0), sums.like(1), sums)
        return axis.clamped(plan, indices), weights


@operator(
    "Resize", COMPUTED_TYPES, recipe="axis by axis from the last, with weights made in float64 and taps added in order"
)
def resize(
    plan: Plan,
    x: Tensor,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: Transform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Mode = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
    opset: int,
) -> Tensor:
    transform = coordinate_transformation_mode
    if opset < 11:
        scales, transform = roi, "asymmetric"
    crops = transform == "tf_crop_and_resize"
    require(roi is not None or not crops, "tf_crop_and_resize needs a roi")
    numbers = wrap_axes(axes or range(x.rank), x.rank)
    chosen = _axes(plan, x, numbers, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)
    for axis in [axis for axis in chosen if axis.outputs == 0]:
        x = x.narrow(axis.number, 0, 0)
    chosen = [axis for axis in chosen if axis.outputs]
    require(all(axis.size > 0 for axis in chosen), "an empty axis cannot be resized")
    rounding = nearest_mode if opset >= 11 else "floor"
    if mode == "nearest" and (transform, rounding) in _REPEATING and all(axis.repeats for axis in chosen):
        return _repeat(plan, x, {axis.number: axis.repeats for axis in chosen}) if chosen else x
    places = {axis.number: evaluate(axis.maker(plan), axis.places(axis.maker(plan), transform)) for axis in chosen}
    if mode == "nearest":
        for axis in _cheapest_first(x, chosen):
            is_old_shrinking = opset < 11 and _word(plan, axis.factor) < _ONE
            nearest = _nearest(expr(places[axis.number]), "ceil" if is_old_shrinking else rounding)
            x = gather(plan, x, axis.clamped(axis.maker(plan), nearest), axis=axis.number)
        result = expr(x)
    else:
        result = _interpolate(
            plan, x, chosen, places, _Filter(mode == "cubic", cubic_coeff_a, antialias, exclude_outside)
        )
    for axis in chosen if crops else ():
        along = expr(places[axis.number].split(replaced((1,) * x.rank, axis.number, axis.outputs)))
        result = where((along < 0) | (along > axis.size - 1), expr(constant(extrapolation_value)).cast(x.dtype), result)
    return evaluate(plan, result)


def _cheapest_first(x: Tensor, axes: list[_Axis]) -> list[_Axis]:
    """Inner axes cost most for each element, so they are taken when the others are at their smallest."""
    inwards = sorted(axes, key=lambda axis: x.order.index(axis.number))
    shrinking = [axis.number for axis in inwards if hint(axis.outputs) < hint(axis.size)]
    return [a for a in inwards if a.number in shrinking] + [a for a in inwards[::-1] if a.number not in shrinking]


def _interpolate(plan: Plan, x: Tensor, axes: list[_Axis], places: dict[int, Tensor], weighting: _Filter) -> Expr:
    dtype, wide = x.dtype, x.dtype if x.dtype.kind == "f" else FLOAT64
    if not axes:
        return expr(x).cast(wide).cast(dtype)
    for first in range(0, len(axes), 2):
        taps = {}
        for axis in axes[first : first + 2]:
            indices, weights = weighting.taps(maker := axis.maker(plan), axis, places[axis.number])
            taps[axis.number] = indices, evaluate(maker, weights.cast(wide))
        x = interpolate(plan, x, taps, wide if first + 2 < len(axes) else dtype)
    return expr(x)


def _repeat(plan: Plan, x: Tensor, counts: dict[int, int]) -> Tensor:
    """Each element so many times along those axes, in the same memory order."""
    order = x.order
    if counts.get(order[-1]) == 2 and x.dtype.itemsize == 4 and x.buffer.array is None:
        x, counts = _doubled(plan, x.pick(order)).unpick(order), counts | {order[-1]: 1}
    pairs = [(x.shape[axis], counts.get(axis, 1)) for axis in order]
    copies = x.view([n for pair in pairs for n in pair], [n for axis in order for n in (x.strides[axis], 0)])
    return reshape(plan, copies, [size * count for size, count in pairs]).unpick(order)


def _doubled(plan: Plan, x: Tensor) -> Tensor:
    """Each 32-bit element twice along the last axis. As the halves of 64-bit words, the pairs are stored as vectors."""
    words = plan.empty(x.shape, UINT64)
    assign(plan, words, expr(x.as_bits()).cast(UINT64) * (1 << 32 | 1))
    return Tensor(words.buffer, x.dtype, (2 * x.size,), (1,)).split((*x.shape[:-1], 2 * x.shape[-1]))


@operator(
    "Upsample",
    COMPUTED_TYPES,
    recipe="axis by axis from the last, with weights made in float64 and taps added in order",
)
def upsample(plan: Plan, x: Tensor, scales: Known, *, mode: Literal["nearest", "linear"] = "nearest") -> Tensor:
    return resize(plan, x, scales if isinstance(scales, Tensor) else constant(scales), mode=mode, opset=10)
