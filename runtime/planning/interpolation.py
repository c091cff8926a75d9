"""Plans weighted sums of neighbours along one or two axes."""

from collections.abc import Mapping

from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.kernels.interface.names import formulas, interpolation
from atc_det.runtime.planning.evaluation import dense
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.sizes import ceil_div, maximum, minimum
from atc_det.runtime.planning.tensor import DType, Tensor

# Each task resizes its first source rows again, which these many rows repay.
_FEWEST_TASK_ROWS = 16


def interpolate(plan: Plan, x: Tensor, taps: Mapping[int, tuple[Tensor, Tensor]], dtype: DType) -> Tensor:
    """`taps` has each axis's indices and weights, as [tap, output]: an even number of taps, all within the axis.

    The later axis goes first. Sums have the weights' type, and are rounded to even for a `dtype` of integers.
    """
    axes, order = sorted(taps), x.order
    inner = order[max(map(order.index, axes)) + 1 :]
    inner = inner if x.pick(inner).is_dense else ()
    outer = [axis for axis in order if axis not in (*axes, *inner)]
    shape = [taps[axis][0].shape[1] if axis in taps else size for axis, size in enumerate(x.shape)]
    out = plan.empty(shape, dtype, [*outer, *axes, *inner])
    if out.size == 0:
        return out

    def table(axis: int) -> abi.Taps:
        indices, weights = (dense(plan, each) for each in taps[axis])
        return abi.Taps(indices, weights, indices.shape[0], shape[axis], x.shape[axis], x.strides[axis])

    across = table(axes[-1])
    down = table(axes[0]) if len(axes) == 2 else across._replace(taps=0, outputs=1)
    rows, channels = x.pick(outer).size * down.outputs, x.pick(inner).size
    task_channels = minimum(channels, abi.LINE_ELEMENTS)
    task_columns = minimum(across.outputs, abi.LINE_ELEMENTS // task_channels)
    task_rows = maximum(plan.grain_size(rows, task_columns * task_channels), _FEWEST_TASK_ROWS)
    tasks = ceil_div(rows, task_rows) * ceil_div(across.outputs, task_columns) * ceil_div(channels, task_channels)
    finish = formulas.identity if dtype.kind == "f" else formulas.round_to_even
    arguments = out, x, x.stride_table(outer), down, across, channels, rows, (task_rows, task_columns, task_channels)
    plan.call(interpolation.interpolate, tasks, finish, *arguments)
    return out
