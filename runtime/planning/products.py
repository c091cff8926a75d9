"""Plans the product kernel."""

import math
from collections.abc import Callable
from typing import NamedTuple

from atc_det.runtime.errors import require
from atc_det.runtime.kernels import product
from atc_det.runtime.packing import PANEL_WIDTH, PackedWeight, Panels
from atc_det.runtime.planning.assembler import Program
from atc_det.runtime.planning.evaluation import copy, evaluate, pad, with_epilogue
from atc_det.runtime.planning.plan import Plan, ceil_div
from atc_det.runtime.planning.tensor import Shape, Tensor, constant
from atc_det.runtime.planning.terms import Epilogue, term

# Multiply-adds below which a task is not worth a second thread.
_SMALLEST_TASK = 1 << 17
_FEWEST_TASK_ROWS = 30


class Panelled(NamedTuple):
    """A right operand as [group, panel, k, 16]."""

    panels: Tensor
    columns: int


def as_panels(plan: Plan, matrix: Tensor) -> Panelled:
    """Worth it for a matrix that many products read."""
    depth, columns = matrix.shape
    count = ceil_div(columns, PANEL_WIDTH)
    padded = pad(plan, matrix, [0, 0], [0, count * PANEL_WIDTH - columns], constant(0, matrix.dtype), matrix.order)
    return Panelled(copy(plan, padded.split([1, depth, count, PANEL_WIDTH]).pick([0, 2, 1, 3])), columns)


def contract(
    plan: Plan,
    a: Tensor,
    b: Tensor | PackedWeight | Panelled,
    *,
    batch_axes: int,
    depth_axes: int,
    chain_length: int,
    shape: Shape,
    epilogue: Epilogue,
    arrange: Callable[[Tensor], Tensor] = lambda x: x,
    order: Shape | None = None,
) -> Tensor:
    """Multiplies a[batch..., rows..., k...] by b[batch..., k..., columns].

    The result has `shape`, and `arrange` views it as [batch..., rows..., columns]. A packed weight's groups are
    its batch. `chain_length` is 256 for chains that restart and 0 for unbroken ones.
    """
    require(chain_length in (0, product.CHAIN_LENGTH), f"chains of {chain_length} terms are not defined")
    if isinstance(b, PackedWeight):
        b = Panelled(constant(b.panels), b.shape[b.layout.axes[0]] // b.layout.groups)
    right_type = b.panels.dtype if isinstance(b, Panelled) else b.dtype
    require(a.dtype == right_type and a.dtype.itemsize >= 4, f"{a.dtype} and {right_type} cannot be multiplied")
    batch, first_depth = range(batch_axes), a.rank - depth_axes
    rows, depth = math.prod(a.shape[batch_axes:first_depth]), math.prod(a.shape[first_depth:])
    if depth == 0:
        return evaluate(plan, epilogue(term(constant(0, a.dtype).broadcast_to(shape))))
    left = product.Left(a, a.walk(batch), a.walk(range(batch_axes, first_depth)), a.walk(range(first_depth, a.rank)))
    if isinstance(b, Panelled):
        panels, columns = b
        right = product.Right(panels, panels.walk([0]), [], 0, 1)
    else:
        columns = b.shape[-1]
        right = product.Right(b, b.walk(batch), b.walk(range(batch_axes, b.rank - 1)), b.strides[-1], 0)

    def launch(program: Program, out: Tensor) -> None:
        batches = math.prod(a.shape[:batch_axes])
        task_rows, task_columns = _task_shape(plan.threads, batches, rows, columns, depth, a.dtype.itemsize)
        tasks = batches * ceil_div(rows, task_rows) * ceil_div(columns, task_columns)
        grid = rows, columns, task_rows, task_columns
        plan.call(product.multiply, tasks, program, left, right, depth, chain_length, grid)

    return with_epilogue(plan, shape, a.dtype, epilogue, arrange, launch, order=order)


def require_layout(weight: PackedWeight, layout: Panels) -> None:
    require(weight.layout == layout, f"the weight is packed as {weight.layout}, not as {layout}")


def _task_shape(threads: int, batches: int, rows: int, columns: int, depth: int, item_bytes: int) -> tuple[int, int]:
    """Blocks as large as the caches allow, cut further until every thread has several."""
    row_tiles, column_tiles = ceil_div(rows, product.TILE_ROWS), ceil_div(columns, product.TILE_COLUMNS)
    down = ceil_div(row_tiles, product.MAX_TASK_ROWS // product.TILE_ROWS)
    across = ceil_div(column_tiles, product.MAX_TASK_ROW_BYTES // item_bytes // product.TILE_COLUMNS)
    worth_it = batches * max(rows, product.TILE_ROWS) * columns * depth // _SMALLEST_TASK
    wanted = min(worth_it, 6 * threads) if threads > 1 else 1
    while True:
        task_rows = ceil_div(row_tiles, down) * product.TILE_ROWS
        task_columns = ceil_div(column_tiles, across) * product.TILE_COLUMNS
        tasks = batches * ceil_div(rows, task_rows) * ceil_div(columns, task_columns)
        is_balanced = tasks % threads == 0 or tasks >= 4 * wanted
        # Each cut of the rows reads the right operand once more, which a few rows cannot pay for.
        can_cut_rows = down < row_tiles and (task_rows >= 2 * _FEWEST_TASK_ROWS or tasks < threads)
        if (tasks >= wanted and is_balanced) or (across == column_tiles and not can_cut_rows):
            return task_rows, task_columns
        if across < column_tiles and (2 * task_columns >= task_rows or not can_cut_rows):
            across += 1
        else:
            down += 1
