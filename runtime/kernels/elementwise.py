"""Loops that apply one formula to a tile. They are the instructions of `program.py`.

Each operand is (pointer, row stride, column stride). The result's column stride is 1, and an input's is 1, or 0 to
repeat one element along the row. `copying.py` serves the others.
"""

from typing import TypeAlias

import numpy as np

from atc_det.runtime.kernels.interface.abi import LANES, TILE_ELEMENTS, Function, Pointer
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import address_of, load, load_repeated, pointer_to, stack, store
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import convert
from atc_det.runtime.kernels.native.tuples import each

Operand: TypeAlias = tuple[Pointer, int, int]

MAX_ROWS, MAX_INPUTS = TILE_ELEMENTS // LANES, 6
_SPARE_WORDS = MAX_ROWS * LANES
_ALL_SPARE_WORDS = MAX_INPUTS * _SPARE_WORDS
# Rows up to this length are taken column by column, since starting each would cost more than computing it.
_NARROW = 4 * LANES


@inlined
def _spread(operand: Operand, index: int, rows: int, spares: Pointer) -> Operand:
    """Repeated elements become whole vectors, so that the loops need no branch."""
    pointer, row_stride, column_stride = operand
    if column_stride != 0:
        return pointer, row_stride, column_stride
    spare = pointer_to(spares + index * _SPARE_WORDS, pointer)
    for row in range(rows if row_stride != 0 else 1):
        store(spare + row * LANES, load_repeated(pointer + row * row_stride))
    return spare, LANES if row_stride != 0 else 0, column_stride


@inlined
def _read(operand: Operand, index: int, row: int, column: int, count: int) -> Vec:
    return load(operand[0] + (row * operand[1] + column * operand[2]), count)


@inlined
def _apply_at(formula: Function, out: Operand, inputs: tuple[Operand, ...], row: int, column: int, count: int) -> None:
    """Converts to the result's type, so that Cast is the formula that changes nothing."""
    result = formula(*each(_read, inputs, row, column, count))
    store(out[0] + (row * out[1] + column), convert(result, out[0]), count)


@compiled
def apply(
    task: int, scratch: Pointer, formula: Function, rows: int, columns: int, out: Operand, inputs: tuple[Operand, ...]
) -> int:
    """Takes at most MAX_ROWS rows and MAX_INPUTS inputs."""
    ready = each(_spread, inputs, rows, stack(np.int64, _ALL_SPARE_WORDS))
    whole = columns // LANES * LANES if columns > _NARROW else 0
    for row in range(rows if whole else 0):
        for column in range(0, whole, LANES):
            _apply_at(formula, out, ready, row, column, LANES)
    for column in range(whole, columns, LANES):
        for row in range(rows):
            _apply_at(formula, out, ready, row, column, columns - column)
    return 0


@inlined
def _from_word(word: Pointer, index: int, cells: Pointer) -> Vec:
    cells[index] = address_of(word)
    return load_repeated(pointer_to(cells + index, word))


@compiled
def apply_to_words(task: int, scratch: Pointer, formula: Function, like: Pointer, words: tuple[Pointer, ...]) -> int:
    """For a size program. Each pointer only names a type: it is an operand's bits. Returns the result's."""
    cells = stack(np.int64, MAX_INPUTS)
    result = convert(formula(*each(_from_word, words, cells)), like)
    cells[0] = 0
    store(pointer_to(cells, like), result, 1)
    return int(cells[0])
