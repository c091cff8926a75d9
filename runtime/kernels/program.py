"""Interprets a chain of elementwise loops over tiles that stay in the first-level cache.

This fuses any chain, and any kernel's epilogue, without compiling anything per model. A program is a table:

    header       instruction count, tile width, rank, then `rank` sizes of the row axes, innermost first
    instruction  loop address, operand count, then the operands, result first
    operand      place, address, item size, column stride, then `rank` strides of the row axes
"""

import numpy as np

from atc_det.runtime.kernels.elementwise import MAX_INPUTS, MAX_ROWS
from atc_det.runtime.kernels.interface.abi import IN_REGISTER, IN_TENSOR, LANES, REGISTERS, TILE_ELEMENTS, Pointer
from atc_det.runtime.kernels.native.counting import round_up, split_index, steps
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import address_of, pointer_to, stack
from atc_det.runtime.kernels.native.system import call_kernel

# The odd size keeps registers from sharing cache sets.
_REGISTER_BYTES = 8 * TILE_ELEMENTS + 320
_MAX_RANK = 64
_MAX_FRAME = 2 + 3 * (1 + MAX_INPUTS)


@inlined
def free_scratch(scratch: Pointer) -> Pointer:
    """The part of a thread's scratch memory that the registers leave free."""
    return pointer_to(scratch + REGISTERS * _REGISTER_BYTES, np.float32)


@inlined
def _run_tile(
    program: Pointer, scratch: Pointer, row: Pointer, left: int, height: int, width: int, block: Pointer, stride: int
) -> None:
    rank = program[2]
    cursor = program + (3 + rank)
    frame = stack(np.int64, _MAX_FRAME)
    frame[0], frame[1] = height, width
    for _ in range(program[0]):
        loop, operands = cursor[0], cursor[1]
        cursor = cursor + 2
        for index in range(operands):
            if cursor[0] == IN_TENSOR:
                offset = left * cursor[3]
                for axis in range(rank):
                    offset += row[axis] * cursor[4 + axis]
                address, row_stride = cursor[1] + offset * cursor[2], cursor[4]
            elif cursor[0] == IN_REGISTER:
                address, row_stride = address_of(scratch) + cursor[1] * _REGISTER_BYTES, round_up(width, LANES)
            else:
                address, row_stride = address_of(block), stride
            frame[2 + 3 * index], frame[3 + 3 * index], frame[4 + 3 * index] = address, row_stride, cursor[3]
            cursor = cursor + (4 + rank)
        call_kernel(loop, frame, 0, scratch)


@compiled
def run_program(
    program: Pointer, scratch: Pointer, top: int, rows: int, left: int, columns: int, block: Pointer, stride: int
) -> None:
    """Runs `program` on a rectangle. `top` counts over all row axes; `block` holds the rectangle's own values."""
    rank, sizes = program[2], program + 3
    width = min(columns, program[1])
    # A lone instruction uses no register, so its tile need not fit in one.
    tallest = MAX_ROWS if program[0] == 1 and program[1] == TILE_ELEMENTS else TILE_ELEMENTS // round_up(width, LANES)
    row = stack(np.int64, _MAX_RANK)
    done = 0
    while done < rows:
        rest = top + done
        for axis in range(rank):
            rest, row[axis] = split_index(rest, sizes[axis])
        height = min(tallest, rows - done, sizes[0] - row[0])
        for column in steps(0, columns, width):
            corner = block + (done * stride + column)
            _run_tile(program, scratch, row, left + column, height, min(width, columns - column), corner, stride)
        done += height


@inlined
def rectangle(task: int, rows: int, columns: int, task_rows: int, task_columns: int) -> tuple[int, int, int, int]:
    """The top, height, left and width of a task's share of a grid."""
    down, across = split_index(task, (columns + task_columns - 1) // task_columns)
    top, left = down * task_rows, across * task_columns
    return top, min(task_rows, rows - top), left, min(task_columns, columns - left)


@compiled
def evaluate(task: int, scratch: Pointer, program: Pointer, grid: tuple[int, int, int, int]) -> int:
    top, height, left, width = rectangle(task, *grid)
    run_program(program, scratch, top, height, left, width, free_scratch(scratch), 0)
    return 0
