"""Cuts a product into tasks. It is a kernel so that a size program can call it at each new shape."""

from atc_det.runtime.kernels.interface.abi import MAX_TASK_ROWS, TASK_ROW_BYTES, TILE_COLUMNS, TILE_ROWS, Pointer
from atc_det.runtime.kernels.native.counting import divide_up
from atc_det.runtime.kernels.native.jit import compiled

# Multiply-adds below which a task is not worth a second thread.
_SMALLEST_TASK = 1 << 17
_FEWEST_TASK_ROWS = 30
# In elements.
_CACHED_WEIGHTS, _WIDEST_ROWS, _STRETCH = 1 << 18, 1024, 1 << 15


@compiled
def task_shape(
    task: int, scratch: Pointer, threads: int, batches: int, rows: int, columns: int, depth: int, item_bytes: int
) -> int:
    """A task's rows times 2^16, plus its columns: as large as the caches allow, cut until every thread has several."""
    batches, rows, columns = max(batches, 1), max(rows, 1), max(columns, 1)
    row_tiles, column_tiles = divide_up(rows, TILE_ROWS), divide_up(columns, TILE_COLUMNS)
    down = divide_up(row_tiles, MAX_TASK_ROWS // TILE_ROWS)
    across = divide_up(column_tiles, TASK_ROW_BYTES // item_bytes // TILE_COLUMNS)
    # Whole rows make the result one stretch of memory, which is the fastest to write. The weights must stay in cache.
    if columns <= _WIDEST_ROWS and depth * columns <= _CACHED_WEIGHTS and batches * rows * columns >= 16 * _STRETCH:
        return min(_STRETCH // columns // TILE_ROWS * TILE_ROWS, MAX_TASK_ROWS) << 16 | columns
    worth_it = 1.0 * batches * max(rows, TILE_ROWS) * columns * depth / _SMALLEST_TASK
    wanted = int(min(worth_it, 6.0 * threads)) if threads > 1 else 1
    while True:
        task_rows, task_columns = divide_up(row_tiles, down) * TILE_ROWS, divide_up(column_tiles, across) * TILE_COLUMNS
        tasks = batches * divide_up(rows, task_rows) * divide_up(columns, task_columns)
        is_balanced = tasks % threads == 0 or tasks >= 4 * wanted
        # Each cut of the rows reads the right operand once more, which a few rows cannot pay for.
        can_cut_rows = down < row_tiles and (task_rows >= 2 * _FEWEST_TASK_ROWS or tasks < threads)
        if (tasks >= wanted and is_balanced) or (across == column_tiles and not can_cut_rows):
            return task_rows << 16 | task_columns
        if across < column_tiles and (2 * task_columns >= task_rows or not can_cut_rows):
            across += 1
        else:
            down += 1
