"""The Reduce operators, ArgMax, ArgMin and running totals."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.ir.element_types import COMPUTED_TYPES, FLOATS, INTEGERS, NUMBERS, Types
from atc_det.runtime.kernels.interface.abi import LANES, MAXIMUM, MINIMUM, PRODUCT, TREE_SUM, Reducer
from atc_det.runtime.kernels.interface.names import float32, formulas, scans
from atc_det.runtime.operators.arithmetic import extremes
from atc_det.runtime.operators.registry import Ints, operator
from atc_det.runtime.planning.evaluation import arange, copy, evaluate
from atc_det.runtime.planning.expressions import Expr, Formula, expr, where
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.reductions import reduce
from atc_det.runtime.planning.sizes import ceil_div
from atc_det.runtime.planning.tensor import BOOL, FLOAT64, INT64, Tensor, constant, wrap_axes


@dataclass(frozen=True)
class Over:
    """Reductions over some axes, which stay with size 1."""

    plan: Plan
    axes: Sequence[int]
    summation: Reducer = TREE_SUM

    def _reduce(self, x: Expr, reducer: Reducer, neutral: float) -> Expr:
        if not self.axes:
            return x
        stored = evaluate(self.plan, x)
        if stored.buffer.symbols and stored.rank == 1 and stored.dtype.kind == "i" and stored.size:  # A list of sizes.
            items = [expr(stored.narrow(0, index, 1)) for index in range(stored.size)]
            return functools.reduce(lambda a, b: a.map(reducer.merge, b), items)
        return expr(reduce(self.plan, stored, self.axes, reducer, neutral))

    def count(self, x: Expr) -> int:
        return math.prod(x.shape[axis] for axis in self.axes)

    def sum(self, x: Expr) -> Expr:
        return self._reduce(x, self.summation, 0)

    def mean(self, x: Expr) -> Expr:
        wide = x.cast(INT64) if x.dtype in INTEGERS and x.dtype.itemsize < 8 else x
        return (self.sum(wide) / self.count(x)).cast(x.dtype)

    def product(self, x: Expr) -> Expr:
        return self._reduce(x, PRODUCT, 1)

    def max(self, x: Expr) -> Expr:
        numbers = x.cast(np.dtype(np.uint8)) if x.dtype == BOOL else x
        return self._reduce(numbers, MAXIMUM, extremes(numbers.dtype)[0]).cast(x.dtype)

    def min(self, x: Expr) -> Expr:
        numbers = x.cast(np.dtype(np.uint8)) if x.dtype == BOOL else x
        return self._reduce(numbers, MINIMUM, extremes(numbers.dtype)[1]).cast(x.dtype)

    def log_sum_exp(self, x: Expr) -> Expr:
        largest = self.max(x)
        shift = where(abs(largest) < np.inf, largest, 0)
        return self.sum((x - shift).map(float32.exp)).map(float32.log) + shift

    def find(self, x: Expr, extreme: Expr, labels: Expr, *, last: bool = False) -> Expr:
        """The lowest, or highest, label among the elements that equal `extreme`. NaN counts as equal."""
        matches = x.equals(extreme) | x.is_nan() if x.dtype.kind == "f" else x.equals(extreme)
        lowest, highest = extremes(labels.dtype)
        return self.max(where(matches, labels, lowest)) if last else self.min(where(matches, labels, highest))

    def result(self, x: Expr, keepdims: int) -> Tensor:
        out = evaluate(self.plan, x)
        return out if keepdims else out.pick(axis for axis in range(out.rank) if axis not in self.axes)


def _declare(name: str, types: Types, formula: Callable[[Over, Expr], Expr], recipe: str) -> None:
    @operator(name, types, recipe=recipe, on_sizes=formula is Over.product)
    def reduction(
        plan: Plan,
        data: Tensor,
        axes: Ints | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
        summation: Reducer,
    ) -> Tensor:
        over = Over(plan, wrap_axes(axes or ([] if noop_with_empty_axes else range(data.rank)), data.rank), summation)
        return over.result(formula(over, expr(data)), keepdims)


def _on_floats(formula: Callable[[Over, Expr], Expr]) -> Callable[[Over, Expr], Expr]:
    return lambda over, x: formula(over, x if x.dtype in FLOATS else x.cast(FLOAT64)).cast(x.dtype)


_declare("ReduceSum", NUMBERS, Over.sum, "SUM(x)")
_declare("ReduceMean", NUMBERS, Over.mean, "MEAN(x)")
_declare("ReduceProd", NUMBERS, Over.product, "the elements multiplied in row-major order")
_declare("ReduceMax", COMPUTED_TYPES, Over.max, "the maximum; NaN wins, and +0 is above -0")
_declare("ReduceMin", COMPUTED_TYPES, Over.min, "the minimum; NaN wins, and -0 is below +0")
_declare("ReduceL1", NUMBERS, lambda over, x: over.sum(abs(x)), "SUM(abs(x))")
_declare("ReduceSumSquare", NUMBERS, lambda over, x: over.sum(x * x), "SUM(x * x)")
_declare("ReduceL2", NUMBERS, _on_floats(lambda over, x: over.sum(x * x).sqrt()), "sqrt(SUM(x * x))")
_declare("ReduceLogSum", NUMBERS, _on_floats(lambda over, x: over.sum(x).map(float32.log)), "log(SUM(x))")
_declare(
    "ReduceLogSumExp",
    NUMBERS,
    _on_floats(Over.log_sum_exp),
    "log(SUM(exp(x - m))) + m, where m is the maximum, or 0 if that is not finite",
)


def _declare_search(name: str, extreme: Callable[[Over, Expr], Expr]) -> None:
    @operator(
        name,
        COMPUTED_TYPES,
        recipe="the lowest index of the extreme, or the highest with select_last_index; NaN is the extreme",
    )
    def search(plan: Plan, data: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = data.axis(axis)
        require(data.shape[axis] > 0, "the axis to search is empty")
        over, x, labels = Over(plan, [axis]), expr(data), expr(arange(plan, data.shape[axis], axis, data.rank))
        return over.result(over.find(x, extreme(over, x), labels, last=bool(select_last_index)), keepdims)


_declare_search("ArgMax", Over.max)
_declare_search("ArgMin", Over.min)


def _running(plan: Plan, x: Tensor, axes: Ints, merge: Formula, neutral: int, exclusive: int, reverse: int) -> Tensor:
    require(len(axes) == 1, "the axis must be a scalar")
    axis = x.axis(axes[0])
    order, size = [axis, *(other for other in x.order if other != axis)], x.shape[axis]

    def directed(rows: Tensor) -> Tensor:
        return rows.narrow(0, size - 1, size, -1) if reverse else rows

    totals = copy(plan, directed(x.pick(order)))
    width = totals.size // max(size, 1)
    plan.call(
        scans.accumulate, ceil_div(width, LANES), merge, totals, size, width, constant(neutral, x.dtype), exclusive
    )
    return directed(totals).unpick(order)


@operator("CumSum", NUMBERS, recipe="the elements taken in one by one, in the axis's order or its reverse")
def running_sum(plan: Plan, x: Tensor, axis: Ints, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(plan, x, axis, formulas.add, 0, exclusive, reverse)


@operator("CumProd", NUMBERS, recipe="the elements taken in one by one, in the axis's order or its reverse")
def running_product(plan: Plan, x: Tensor, axis: Ints, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(plan, x, axis, formulas.multiply, 1, exclusive, reverse)
