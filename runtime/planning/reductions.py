"""Plans the reduction kernels and the row kernels built on them."""

import math
from collections.abc import Callable, Collection
from typing import Any

from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.abi import LANES, Reducer
from atc_det.runtime.kernels.interface.names import reduction
from atc_det.runtime.planning.assembler import Program
from atc_det.runtime.planning.evaluation import reshape, with_epilogue
from atc_det.runtime.planning.expressions import Epilogue
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import at_least, ceil_div, is_one
from atc_det.runtime.planning.tensor import FLOAT32, FLOAT64, DType, Tensor, constant

_SHORTEST_ROW = LANES // 2
# Within one chunk of every reducer.
_LONGEST_SHORT_ROW = 256


def for_type(reducer: Reducer, dtype: DType) -> Reducer:
    """The exact sum of integers is their plain sum, and that of float64 has a kernel of its own."""
    if reducer is not abi.EXACT_SUM or dtype == FLOAT32:
        return reducer
    return abi.EXACT_SUM_FLOAT64 if dtype == FLOAT64 else abi.TREE_SUM


def reduce(plan: Plan, x: Tensor, axes: Collection[int], reducer: Reducer, neutral: float) -> Tensor:
    """The reduced axes stay, with size 1. Terms are visited in memory order, except for a product's."""
    kept = [axis for axis in x.order if axis not in axes]
    reduced = [axis for axis in x.order if axis in axes]
    out = plan.empty([1 if axis in axes else size for axis, size in enumerate(x.shape)], x.dtype, x.order)
    count = math.prod(x.shape[axis] for axis in axes)
    is_ordered = reducer is abi.PRODUCT
    if is_ordered:
        x = reshape(plan, x.pick([*kept, *sorted(axes)]), [*x.pick(kept).shape, count])
        kept, reduced = list(range(len(kept))), [len(kept)]
    terms = abi.Terms(x, x.stride_table(kept), x.stride_table(reduced), count, constant(neutral, x.dtype))
    (run, stride), width = terms.strides[1:3], terms.output_strides[1]
    is_along = is_one(stride) and at_least(run, LANES) and not is_ordered
    is_short = not at_least(count, _LONGEST_SHORT_ROW + 1) and run == count and at_least(width, LANES)
    if is_along and not is_short:
        kernel, size, elements = reduction.reduce_along, out.size, count
    else:
        kernel = reduction.reduce_short_rows if is_along else reduction.reduce_across
        size, elements = out.size // width * ceil_div(width, LANES), count * LANES
    share = plan.grain_size(size, elements)
    plan.call(kernel, ceil_div(size, share), for_type(reducer, x.dtype), out, terms, size, share)
    return out


def has_dense_rows(x: Tensor, axes: Collection[int]) -> bool:
    """Whether a row kernel can take `x`, whose rows are `axes`."""
    is_trailing = sorted(axes) == list(range(x.rank - len(axes), x.rank))
    return (
        x.dtype == FLOAT32
        and is_trailing
        and x.is_dense
        and at_least(math.prod(x.shape[axis] for axis in axes), _SHORTEST_ROW)
    )


def by_rows(
    plan: Plan, kernel: Callable[..., int], x: Tensor, axes: Collection[int], epilogue: Epilogue, *arguments: Any
) -> Tensor:
    first = x.rank - len(axes)
    count, length = math.prod(x.shape[:first]), math.prod(x.shape[first:])

    def launch(program: Program, out: Tensor) -> None:
        share = plan.grain_size(count, 4 * length)
        plan.call(kernel, ceil_div(count, share), abi.Rows(x, out, count, length, share), program, *arguments)

    def arrange(tensor: Tensor) -> Tensor:
        return reshape(plan, tensor, [*x.shape[:first], length])

    return with_epilogue(plan, x.shape, x.dtype, epilogue, arrange, launch, in_place=True)
