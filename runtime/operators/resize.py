"""Resize and Upsample, one axis at a time. Positions and weights follow from shapes, and are made while planning."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import COMPUTED_TYPES
from atc_det.runtime.operators.arithmetic import total
from atc_det.runtime.operators.extents import check_table_memory, require_steps
from atc_det.runtime.operators.indexing import gather
from atc_det.runtime.operators.registry import Ints, Known, operator
from atc_det.runtime.planning.evaluation import evaluate
from atc_det.runtime.planning.expressions import Expr, expr, where
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.tensor import FLOAT64, INT64, Array, Tensor, constant, replaced, wrap_axes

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
# Positions are float32, as in ONNX Runtime, because nearest neighbours depend on how they round.
_F = np.float32


@dataclass(frozen=True)
class _Axis:
    size: int
    outputs: int
    scale: np.float32
    start: np.float32
    end: np.float32

    def places(self, transform: Transform) -> Array:
        """Where each output lies in the input."""
        x, last = np.arange(self.outputs, dtype=_F), _F(self.size - 1)
        if transform == "asymmetric":
            return x / self.scale
        if transform == "tf_half_pixel_for_nn":
            return (x + 0.5) / self.scale
        if transform == "tf_crop_and_resize":
            if self.outputs == 1:
                return x + (self.start + self.end) * 0.5 * last
            return self.start * last + x * (self.end - self.start) * last / _F(self.outputs - 1)
        if self.outputs == 1 and transform in ("align_corners", "pytorch_half_pixel"):
            return x
        if transform == "align_corners":
            return x * last / _F(self.outputs - 1)
        offset = _F(self.size) / 2 * (1 - _F(self.outputs) / (self.scale * _F(self.size)))
        return (offset if transform == "half_pixel_symmetric" else _F(0)) + (x + 0.5) / self.scale - 0.5


def _nearest(places: Array, rounding: Rounding) -> Array:
    wide = places.astype(FLOAT64)
    if rounding in ("floor", "round_prefer_ceil"):
        return np.floor(wide if rounding == "floor" else wide + 0.5)
    return np.ceil(wide if rounding == "ceil" else wide - 0.5)


def _filter(places: Array, mode: Mode, a: float, shrink: float) -> tuple[Array, Array]:
    """Indices and weights, as [tap, output]."""
    reach = math.ceil((2 if mode == "cubic" else 1) / shrink)
    indices = np.floor(places.astype(FLOAT64)) + np.arange(1 - reach, 1 + reach)[:, None]
    d = np.abs(indices - places) * shrink
    if mode == "linear":
        return indices, np.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return indices, np.where(d <= 1, near, np.where(d < 2, far, 0))


def _axes(
    x: Tensor, axes: list[int], roi: Array | None, scales: Array | None, sizes: Ints | None, policy: str
) -> list[_Axis]:
    old, count = np.array([x.shape[axis] for axis in axes], _F), len(axes)
    require(bool(sizes) != (scales is not None and scales.size > 0), "exactly one of scales and sizes must be given")
    given = np.asarray(sizes or scales, _F)
    crop = np.repeat(np.array([0, 1], _F), count) if roi is None else roi.astype(_F)
    require(given.shape == (count,) and crop.shape == (2 * count,), f"scales, sizes or roi do not fit {count} axes")
    require(np.isfinite(given).all() and np.isfinite(crop).all() and (given >= 0).all(), "a scale or size is not valid")
    if not sizes:
        factors, new = given, np.floor(old * given).tolist()
    else:
        factors, new = np.divide(given, old, out=np.ones(count, _F), where=old > 0), list(sizes)
        if policy != "stretch":
            factors = np.full(count, factors.min() if policy == "not_larger" else factors.max())
            new = np.floor(old * factors + 0.5).tolist()
    require(max(new, default=0) < 2**31, "the result would be too large")
    return [_Axis(int(x.shape[a]), int(new[i]), factors[i], crop[i], crop[count + i]) for i, a in enumerate(axes)]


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
    crops, dtype, outside = transform == "tf_crop_and_resize", x.dtype, []
    require(roi is not None or not crops, "tf_crop_and_resize needs a roi")
    if mode != "nearest" and dtype.kind != "f":
        x = evaluate(plan, expr(x).cast(FLOAT64))
    chosen = sorted(
        zip(
            numbers := wrap_axes(axes or range(x.rank), x.rank),
            _axes(
                x,
                numbers,
                roi.value() if roi and crops else None,
                scales.value() if scales else None,
                sizes and [*map(int, sizes)],
                keep_aspect_ratio_policy,
            ),
            strict=True,
        )
    )
    for number, axis in reversed(chosen):
        if axis.outputs == axis.size and axis.scale == axis.end == 1 and axis.start == 0:
            continue
        if axis.outputs == 0:
            x = x.narrow(number, 0, 0)
            continue
        require(axis.size > 0, "an empty axis cannot be resized")
        shrink = min(float(axis.scale), 1) if antialias and mode != "nearest" else 1
        require_steps(math.ceil(4 / shrink), "taps")
        check_table_memory(plan, axis.outputs * math.ceil(8 / shrink))
        places = axis.places(transform)
        outside.append(_along(x, number, (places < 0) | (places > axis.size - 1)))
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if axis.scale < 1 else "floor"
            x = _take(plan, x, number, _nearest(places, rounding))
            continue
        indices, weights = _filter(places, mode, cubic_coeff_a, shrink)
        if exclude_outside:
            weights = np.where((indices < 0) | (indices >= axis.size), 0, weights)
        if exclude_outside or antialias:
            sums = reduce(np.add, weights)
            weights = weights / np.where(sums == 0, 1, sums)
        taps = zip(indices, weights.astype(x.dtype), strict=True)
        x = evaluate(plan, total(*(expr(_take(plan, x, number, at)) * _along(x, number, w) for at, w in taps)))
    result = expr(x) if x.dtype == dtype else expr(x).round().cast(dtype)
    for is_outside in outside if crops else ():
        result = where(is_outside, expr(constant(extrapolation_value)).cast(dtype), result)
    return evaluate(plan, result)


def _along(x: Tensor, axis: int, values: Array) -> Expr:
    return expr(constant(values).split(replaced((1,) * x.rank, axis, len(values))))


def _take(plan: Plan, x: Tensor, axis: int, indices: Array) -> Tensor:
    return gather(plan, x, constant(np.clip(indices, 0, int(x.shape[axis]) - 1), INT64), axis=axis)


@operator(
    "Upsample",
    COMPUTED_TYPES,
    recipe="axis by axis from the last, with weights made in float64 and taps added in order",
)
def upsample(plan: Plan, x: Tensor, scales: Known, *, mode: Literal["nearest", "linear"] = "nearest") -> Tensor:
    return resize(plan, x, scales if isinstance(scales, Tensor) else constant(scales), mode=mode, opset=10)
