"""The one kernel behind MatMul, Gemm, Einsum and Conv.

Each output is a chain of fused multiply-adds from +0 in ascending k. Lanes, tiles and tasks run across outputs and
never along k, so none of them can show in the bits. The left operand is read in place through offsets, which makes
a convolution a product with no im2col copy. The right operand is read in panels of 16 columns.
"""

from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.native.counting import round_up, split_index
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import gather, load, pointer_to, prefetch, stack, store
from atc_det.runtime.kernels.native.primitives import LANES, Pointer
from atc_det.runtime.kernels.native.target import HAS_AVX512
from atc_det.runtime.kernels.native.tile import add_tiles, fma_tile, load_tile, store_tile, zero_tile
from atc_det.runtime.kernels.program import free_scratch, rectangle, run_program
from atc_det.runtime.kernels.walks import fill_offsets, offset_at

# Part of the arithmetic: where a chain restarts, it does so after this many terms.
CHAIN_LENGTH = 256

# These decide speed alone. A tile fills the register file: 12 of AVX2's 16, 24 of the 32 of AVX-512 and Arm.
TILE_ROWS = 6
TILE_COLUMNS = LANES * (4 if HAS_AVX512 else 1)
MAX_TASK_ROWS, MAX_TASK_ROW_BYTES = 264, 1024
_PANEL_ELEMENTS = CHAIN_LENGTH * LANES
_OFFSET_SLOTS = MAX_TASK_ROWS + TILE_ROWS

# What a tile does with the sums that the block already holds.
_START, _RESTART, _CONTINUE = range(3)


class Left(NamedTuple):
    data: Pointer
    batch_walk: Pointer
    row_walk: Pointer
    depth_walk: Pointer


class Right(NamedTuple):
    data: Pointer
    batch_walk: Pointer
    depth_walk: Pointer
    column_stride: int
    is_packed: int


@inlined
def _tile(
    rows: Pointer,
    panels: Pointer,
    offsets: Pointer,
    depth: int,
    ahead: tuple[Pointer, int],
    block: Pointer,
    stride: int,
    mode: int,
) -> None:
    sums = load_tile(rows, panels, block, stride) if mode == _CONTINUE else zero_tile(rows, panels)
    for k in range(depth):
        prefetch(ahead[0] + k * ahead[1])
        sums = fma_tile(rows, panels, offsets[k], k * LANES, sums)
    # Adding +0 removes the sign of a zero; done between blocks too, it changes nothing else.
    earlier = load_tile(rows, panels, block, stride) if mode == _RESTART else zero_tile(rows, panels)
    store_tile(block, stride, add_tiles(earlier, sums))


@compiled
def _strip(
    data: Pointer,
    starts: Pointer,
    height: int,
    panels: Pointer,
    offsets: Pointer,
    depth: int,
    ahead: int,
    step: int,
    block: Pointer,
    stride: int,
    mode: int,
) -> None:
    """All rows of a task against the same panels. A short last tile repeats its last row."""
    for top in range(0, height, TILE_ROWS):
        at, out = starts + top, block + top * stride
        rows = (data + at[0], data + at[1], data + at[2], data + at[3], data + at[4], data + at[5])
        # Each of the first tiles fetches one of the next panels. Prefetching in all of them halves the rate on Intel.
        is_fetching = ahead != 0 and top < TILE_ROWS * len(panels)
        fetch = (panels[0] + (ahead + top // TILE_ROWS * step), LANES) if is_fetching else (rows[0], 0)
        if height - top > 4:
            _tile(rows, panels, offsets, depth, fetch, out, stride, mode)
        elif height - top > 2:
            _tile(rows[:4], panels, offsets, depth, fetch, out, stride, mode)
        else:
            _tile(rows[:2], panels, offsets, depth, fetch, out, stride, mode)


@compiled
def _pack(panels: Pointer, source: Pointer, offsets: Pointer, depth: int, column_stride: int, columns: int) -> None:
    for column in range(0, columns, LANES):
        panel, first, count = panels + column * CHAIN_LENGTH, source + column * column_stride, columns - column
        if column_stride == 1:
            for k in range(depth):
                store(panel + k * LANES, load(first + offsets[k], count))
        else:
            for k in range(depth):
                store(panel + k * LANES, gather(first + offsets[k], column_stride, count))


@compiled
def multiply(
    task: int,
    scratch: Pointer,
    epilogue: Pointer,
    a: Left,
    b: Right,
    depth: int,
    restarts: int,
    grid: tuple[int, int, int, int],
) -> int:
    rows, columns, task_rows, task_columns = grid
    batch, share = split_index(task, -(-rows // task_rows) * -(-columns // task_columns))
    top, height, left, width = rectangle(share, *grid)
    a_data, b_data = a.data + offset_at(a.batch_walk, batch), b.data + offset_at(b.batch_walk, batch)
    packed = pointer_to(free_scratch(scratch), a.data)
    block, stride = packed + CHAIN_LENGTH * TILE_COLUMNS, round_up(width, TILE_COLUMNS) + LANES

    starts = stack(np.int64, _OFFSET_SLOTS)
    fill_offsets(starts, a.row_walk, top, height)
    for row in range(height, height + TILE_ROWS):
        starts[row] = starts[height - 1]

    a_offsets, b_offsets = stack(np.int64, CHAIN_LENGTH), stack(np.int64, CHAIN_LENGTH)
    for first in range(0, depth, CHAIN_LENGTH):
        count = min(CHAIN_LENGTH, depth - first)
        mode = _START if first == 0 else _RESTART if restarts else _CONTINUE
        fill_offsets(a_offsets, a.depth_walk, first, count)
        if not b.is_packed:
            fill_offsets(b_offsets, b.depth_walk, first, count)
        for column in range(0, width, TILE_COLUMNS):
            remaining = min(TILE_COLUMNS, width - column)
            if b.is_packed:
                panel, step = b_data + ((left + column) * depth + first * LANES), depth * LANES
                is_last = column + TILE_COLUMNS >= width
                ahead = _PANEL_ELEMENTS - column * depth if is_last else TILE_COLUMNS * depth
            else:
                source = b_data + (left + column) * b.column_stride
                _pack(packed, source, b_offsets, count, b.column_stride, remaining)
                panel, step, ahead = packed, _PANEL_ELEMENTS, 0
            work = a_offsets, count, ahead, step, block + column, stride, mode
            if not HAS_AVX512:
                _strip(a_data, starts, height, (panel,), *work)
            elif remaining <= 2 * LANES:
                _strip(a_data, starts, height, (panel, panel + step * (remaining > LANES)), *work)
            else:
                last = panel + step * (2 + (remaining > 3 * LANES))
                _strip(a_data, starts, height, (panel, panel + step, panel + 2 * step, last), *work)
    run_program(epilogue, scratch, batch * rows + top, height, left, width, block, stride)
    return 0
