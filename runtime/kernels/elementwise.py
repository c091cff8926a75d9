"""Loops that apply one formula to a tile. They are the instructions of `program.py`.

Each operand is (pointer, row stride, column stride). Only `copy` takes any column stride; for the others the
result's is 1 and an input's is 1, or 0 to repeat one element along the row.
"""

from typing import TypeAlias

import numpy as np

from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import gather, load, load_repeated, pointer_to, stack, store, transpose
from atc_det.runtime.kernels.native.primitives import LANES, Function, Pointer, Vec
from atc_det.runtime.kernels.native.simd import convert

Operand: TypeAlias = tuple[Pointer, int, int]


@inlined
def _row(operand: Operand, row: int, spare: Pointer) -> tuple[Pointer, int]:
    """A row and its column stride. A repeated element is spread over `spare`, so that the loops need no branch."""
    pointer, row_stride, column_stride = operand
    if column_stride == 0:
        store(pointer_to(spare, pointer), load_repeated(pointer + row * row_stride))
        return pointer_to(spare, pointer), 0
    return pointer + row * row_stride, 1


@inlined
def _read(row: tuple[Pointer, int], column: int, count: int) -> Vec:
    return load(row[0] + column * row[1], count)


@inlined
def _write(operand: Operand, row: int, column: int, count: int, x: Vec) -> None:
    """Converts to the result's type, so that Cast is the formula that changes nothing."""
    pointer, row_stride, _ = operand
    store(pointer + (row * row_stride + column), convert(x, pointer), count)


@compiled
def unary(task: int, scratch: Pointer, formula: Function, rows: int, columns: int, out: Operand, a: Operand) -> int:
    spare = stack(np.int64, LANES)
    for row in range(rows):
        x = _row(a, row, spare)
        for column in range(0, columns, LANES):
            count = columns - column
            _write(out, row, column, count, formula(_read(x, column, count)))
    return 0


@compiled
def binary(
    task: int, scratch: Pointer, formula: Function, rows: int, columns: int, out: Operand, a: Operand, b: Operand
) -> int:
    spares = stack(np.int64, LANES), stack(np.int64, LANES)
    for row in range(rows):
        x, y = _row(a, row, spares[0]), _row(b, row, spares[1])
        for column in range(0, columns, LANES):
            count = columns - column
            _write(out, row, column, count, formula(_read(x, column, count), _read(y, column, count)))
    return 0


@compiled
def ternary(
    task: int,
    scratch: Pointer,
    formula: Function,
    rows: int,
    columns: int,
    out: Operand,
    a: Operand,
    b: Operand,
    c: Operand,
) -> int:
    spares = stack(np.int64, LANES), stack(np.int64, LANES), stack(np.int64, LANES)
    for row in range(rows):
        x, y, z = _row(a, row, spares[0]), _row(b, row, spares[1]), _row(c, row, spares[2])
        for column in range(0, columns, LANES):
            count = columns - column
            operands = _read(x, column, count), _read(y, column, count), _read(z, column, count)
            _write(out, row, column, count, formula(*operands))
    return 0


@compiled
def copy(task: int, scratch: Pointer, rows: int, columns: int, out: Operand, a: Operand) -> int:
    turned = rows // LANES * LANES if a[1] == 1 and out[2] == 1 and columns >= LANES else 0
    for row in range(0, turned, LANES):
        for column in range(0, columns, LANES):
            first = min(column, columns - LANES)  # The last block overlaps the one before.
            transpose(out[0] + (row * out[1] + first), out[1], a[0] + (first * a[2] + row), a[2], LANES)
    spare = stack(np.int64, LANES)
    for row in range(turned, rows):
        target, source = out[0] + row * out[1], a[0] + row * a[1]
        if out[2] != 1:
            for column in range(columns):
                target[column * out[2]] = source[column * a[2]]
        elif a[2] == 0 or a[2] == 1:
            x = _row(a, row, spare)
            for column in range(0, columns, LANES):
                store(target + column, _read(x, column, columns - column), columns - column)
        else:
            for column in range(0, columns, LANES):
                store(target + column, gather(source + column * a[2], a[2], columns - column), columns - column)
    return 0
