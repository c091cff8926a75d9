"""Pack and Unpack. Each changes the radix of a row twice: codes, groups, bits, words, or the other way."""

from typing import Literal

import onnx_ir as ir

from atc_det.passes.decompositions.builder import INT64, Builder, Symbol
from atc_det.passes.decompositions.layouts import on_rows
from atc_det.passes.decompositions.registry import decomposition
from atc_det.runtime.errors import require


@decomposition("Pack")
def pack(
    op: Builder,
    x: Symbol,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: Literal[2, 12] = 2,
) -> Symbol:
    base, digits, width = _grouping(bits, radix, group_size)
    word = ir.DataType(output_type)

    def encode(codes: Symbol) -> Symbol:
        stream = _to_digits(op, _from_digits(op, codes.cast(INT64), base, digits), 2, width)
        return _from_digits(op, stream, 2, word.bitwidth).cast(word)

    return on_rows(op, x, axis, encode)


@decomposition("Unpack")
def unpack(
    op: Builder,
    x: Symbol,
    count: Symbol,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Symbol:
    base, digits, width = _grouping(bits, radix, group_size)
    length = count.reshape(1)

    def decode(words: Symbol) -> Symbol:
        stream = _to_digits(op, words.cast(INT64), 2, x.dtype.bitwidth)
        codes = _to_digits(op, _from_digits(op, stream, 2, width), base, digits)
        return op.Gather(codes, op.arange(length), axis=1).cast(ir.DataType.UINT8)  # A slice would not refuse too few.

    return on_rows(op, x, axis, decode)


def _grouping(bits: int | None, radix: int | None, group_size: int | None) -> tuple[int, int, int]:
    """The radix, the codes in a group, and the bits that a group takes."""
    if bits is not None:
        require(radix is None and group_size is None, "bits excludes radix and group_size")
        require(1 <= bits <= 8, "bits must be from 1 to 8")
        return 2**bits, 1, bits
    radix, group_size = radix or 0, group_size or 0
    require(
        2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 2**63,
        "it needs bits, or a radix from 2 to 256 and a positive group_size with radix ** group_size below 2 ** 63",
    )
    return radix, group_size, (radix**group_size - 1).bit_length()


def _to_digits(op: Builder, rows: Symbol, radix: int, count: int) -> Symbol:
    """Each number becomes `count` digits, the least significant first."""
    digits = rows.unsqueeze(2) / op.vector(*(radix**place for place in range(count))) % radix
    return digits.reshape(rows.size(0), rows.size(1) * count)


def _from_digits(op: Builder, rows: Symbol, radix: int, count: int) -> Symbol:
    """The inverse. Zeros complete a row's last number."""
    length = rows.size(1)
    numbers = (length + (count - 1)) / count
    digits = op.Pad(rows, [0, 0, 0, numbers * count - length]).reshape(rows.size(0), numbers, count)
    return op.ReduceSum(digits * op.vector(*(radix**place for place in range(count))), axes=[2], keepdims=0)
