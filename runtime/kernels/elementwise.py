"""Loops that apply one formula to a tile. They are the instructions of `program.py`.

Each operand is (pointer, row stride, column stride). Only `copy` takes any column stride; for the others the
result's is 1 and an input's is 1, or 0 to repeat one element along the row.
"""

from typing import TypeAlias

from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import gather, load, load_repeated, store, transpose
from atc_det.runtime.kernels.native.primitives import LANES, Function, Pointer, Vec
from atc_det.runtime.kernels.native.simd import convert

Operand: TypeAlias = tuple[Pointer, int, int]


@inlined
def _read(operand: Operand, row: int, column: int, count: int) -> Vec:
    pointer, row_stride, column_stride = operand
    if column_stride == 0:
        return load_repeated(pointer + row * row_stride)
    return load(pointer + (row * row_stride + column), count)


@inlined
def _write(operand: Operand, row: int, column: int, count: int, x: Vec) -> None:
    """Converts to the result's type, so that Cast is the formula that changes nothing."""
    pointer, row_stride, _ = operand
    store(pointer + (row * row_stride + column), convert(x, pointer), count)


@compiled
def unary(task: int, scratch: Pointer, formula: Function, rows: int, columns: int, out: Operand, a: Operand) -> int:
    for row in range(rows):
        for column in range(0, columns, LANES):
            count = columns - column
            _write(out, row, column, count, formula(_read(a, row, column, count)))
    return 0


@compiled
def binary(
    task: int, scratch: Pointer, formula: Function, rows: int, columns: int, out: Operand, a: Operand, b: Operand
) -> int:
    for row in range(rows):
        for column in range(0, columns, LANES):
            count = columns - column
            _write(out, row, column, count, formula(_read(a, row, column, count), _read(b, row, column, count)))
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
    for row in range(rows):
        for column in range(0, columns, LANES):
            count = columns - column
            x, y, z = _read(a, row, column, count), _read(b, row, column, count), _read(c, row, column, count)
            _write(out, row, column, count, formula(x, y, z))
    return 0


@compiled
def copy(task: int, scratch: Pointer, rows: int, columns: int, out: Operand, a: Operand) -> int:
    turned = rows // LANES * LANES if a[1] == 1 and out[2] == 1 and columns >= LANES else 0
    for row in range(0, turned, LANES):
        for column in range(0, columns, LANES):
            first = min(column, columns - LANES)  # The last block overlaps the one before.
            transpose(out[0] + (row * out[1] + first), out[1], a[0] + (first * a[2] + row), a[2], LANES)
    for row in range(turned, rows):
        target, source = out[0] + row * out[1], a[0] + row * a[1]
        if out[2] != 1:
            for column in range(columns):
                target[column * out[2]] = source[column * a[2]]
        elif a[2] == 0 or a[2] == 1:
            for column in range(0, columns, LANES):
                store(target + column, _read(a, row, column, columns - column), columns - column)
        else:
            for column in range(0, columns, LANES):
                store(target + column, gather(source + column * a[2], a[2], columns - column), columns - column)
    return 0
