"""A product, a softmax and a product, for a block of queries at a time, so that the scores never leave the cache.

Each row of scores is whole, and every rounding is that of the three separate kernels.
"""

import numpy as np

from atc_det.runtime.kernels.interface.abi import TILE_ROWS, Left, Pointer, Stage
from atc_det.runtime.kernels.native.counting import split_index
from atc_det.runtime.kernels.native.jit import compiled
from atc_det.runtime.kernels.native.memory import stack
from atc_det.runtime.kernels.product import block_memory, block_stride, multiply_block
from atc_det.runtime.kernels.program import run_program
from atc_det.runtime.kernels.rows import softmax_rows


@compiled
def attend(
    task: int,
    scratch: Pointer,
    queries: Left,
    keys: Stage,
    after_softmax: Pointer,
    values: Stage,
    rows: int,
    task_rows: int,
) -> int:
    batch, part = split_index(task, (rows + task_rows - 1) // task_rows)
    top, height, length = part * task_rows, min(task_rows, rows - part * task_rows), keys.columns
    no_prefetches = stack(np.int64, 1)
    no_prefetches[0] = 0
    scores, stride, first_row = block_memory(scratch, queries.data), block_stride(length), batch * rows + top
    multiply_block(
        scratch,
        no_prefetches,
        queries,
        keys.right,
        keys.depth,
        keys.restarts,
        batch,
        (top, height, 0, length),
        scores,
        stride,
    )
    run_program(keys.epilogue, scratch, first_row, height, 0, length, scores, stride)
    softmax_rows(scores, scores, stride, height, length)
    run_program(after_softmax, scratch, first_row, height, 0, length, scores, stride)

    tables = stack(np.int64, 9)
    for index, word in enumerate((1, 1, 0, 1, height, stride, 1, length, 1)):
        tables[index] = word
    probabilities, area = Left(scores, tables, tables + 3, tables + 6), (0, height, 0, values.columns)
    block, block_step = scores + (height + TILE_ROWS) * stride, block_stride(values.columns)
    multiply_block(
        scratch, no_prefetches, probabilities, values.right, length, values.restarts, batch, area, block, block_step
    )
    run_program(values.epilogue, scratch, first_row, height, 0, values.columns, block, block_step)
    return 0
