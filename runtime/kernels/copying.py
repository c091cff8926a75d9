"""The instruction of `program.py` that copies a tile. Its operands may have any strides."""

from atc_det.runtime.kernels.elementwise import Operand
from atc_det.runtime.kernels.interface.abi import LANES, Pointer
from atc_det.runtime.kernels.native.jit import compiled, inlined
from atc_det.runtime.kernels.native.memory import load_repeated, store, transpose
from atc_det.runtime.kernels.native.moves import move


@inlined
def _copy_dense_rows(rows: int, columns: int, out: Operand, a: Operand) -> None:
    if a[1] == 0 and out[1] == columns:  # One row over and over: what is written doubles at each step.
        target, source, done, count = out[0], a[0], 0, columns
        while count > 0:
            move(target + done, source, count)
            source, done = target, done + count
            count = min(done, rows * columns - done)
    else:
        for row in range(rows):
            move(out[0] + row * out[1], a[0] + row * a[1], columns)


@inlined
def _copy_elements(rows: int, columns: int, out: Operand, a: Operand) -> None:
    for row in range(rows):
        target, source = out[0] + row * out[1], a[0] + row * a[1]
        for _ in range(columns >> 2):  # Unrolled by hand, which also keeps LLVM from vectorising it in vain.
            target[0] = source[0]
            target[out[2]] = source[a[2]]
            target[2 * out[2]] = source[2 * a[2]]
            target[3 * out[2]] = source[3 * a[2]]
            target, source = target + 4 * out[2], source + 4 * a[2]
        for column in range(columns & 3):
            target[column * out[2]] = source[column * a[2]]


@compiled
def copy(task: int, scratch: Pointer, rows: int, columns: int, out: Operand, a: Operand) -> int:
    """Works along whichever side is dense in both operands, and else along one that is not short."""
    is_dense = columns > 1 and out[2] == 1 and a[2] == 1
    if not is_dense and rows > 1 and ((out[1] == 1 and a[1] == 1) or columns < min(rows, LANES)):
        rows, columns, out, a = columns, rows, (out[0], out[2], out[1]), (a[0], a[2], a[1])
    if out[2] == 1 and a[2] == 1:
        _copy_dense_rows(rows, columns, out, a)
    elif out[2] == 1 and a[2] == 0 and columns >= LANES:
        for row in range(rows):
            repeated = load_repeated(a[0] + row * a[1])
            for column in range(0, columns, LANES):  # Here and below, the last block overlaps the one before.
                store(out[0] + (row * out[1] + min(column, columns - LANES)), repeated)
    elif out[2] == 1 and a[1] == 1 and min(rows, columns) >= LANES:
        for row in range(0, rows, LANES):
            for column in range(0, columns, LANES):
                top, left = min(row, rows - LANES), min(column, columns - LANES)
                transpose(out[0] + (top * out[1] + left), out[1], a[0] + (left * a[2] + top), a[2], LANES)
    else:
        _copy_elements(rows, columns, out, a)
    return 0
