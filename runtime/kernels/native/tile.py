"""A tile of running sums held in registers: a tuple of rows, each a tuple of vectors."""

from typing import Any

from llvmlite import ir
from numba import types

from atc_det.runtime.kernels.native.primitives import (
    I32,
    I64,
    LANES,
    Emitter,
    Typed,
    VectorType,
    nothing,
    primitive,
)
from atc_det.runtime.kernels.native.simd import emit_multiply_add
from atc_det.runtime.kernels.native.target import HAS_AVX2, HAS_AVX512


def _tile(rows: Any, panels: Any, *_: Any) -> Any:
    return types.UniTuple(types.UniTuple(VectorType(rows.dtype.dtype), len(panels)), len(rows))


def _vector_at(e: Emitter, pointer: Any, offset: Any) -> Any:
    return e.builder.bitcast(e.builder.gep(pointer, [offset]), ir.VectorType(pointer.type.pointee, LANES).as_pointer())


def _places(e: Emitter, tile: Any, pointer: Typed, stride: Typed) -> list[list[Any]]:
    rows = [e.builder.gep(pointer.value, [e.builder.mul(I64(i), e.scalar(stride))]) for i in range(len(tile))]
    return [[_vector_at(e, row, I64(j * LANES)) for j in range(len(tile.dtype))] for row in rows]


@primitive(_tile)
def zero_tile(e: Emitter, rows: Typed, panels: Typed) -> Any:
    """As many rows and vectors of +0 as the two tuples have members."""
    return e.llvm_type(e.result)(None)


@primitive(_tile)
def load_tile(e: Emitter, rows: Typed, panels: Typed, pointer: Typed, stride: Typed) -> Any:
    places = _places(e, e.result, pointer, stride)
    return e.pack([e.pack([e.builder.load(place, align=4) for place in row]) for row in places])


@primitive(nothing)
def store_tile(e: Emitter, pointer: Typed, stride: Typed, tile: Typed) -> None:
    for places, row in zip(_places(e, tile.type, pointer, stride), e.unpack(tile.value), strict=True):
        for place, vector in zip(places, e.unpack(row), strict=True):
            e.builder.store(vector, place, align=4)


@primitive(lambda a, b: a)
def add_tiles(e: Emitter, a: Typed, b: Typed) -> Any:
    rows = zip(e.unpack(a.value), e.unpack(b.value), strict=True)
    add = e.builder.fadd if isinstance(a.type.dtype.dtype.dtype, types.Float) else e.builder.add
    return e.pack([e.pack(list(map(add, e.unpack(left), e.unpack(right)))) for left, right in rows])


@primitive(_tile)
def fma_tile(e: Emitter, rows: Typed, panels: Typed, row_offset: Typed, panel_offset: Typed, sums: Typed) -> Any:
    """A link of every chain: sums[i][j] = fma(rows[i][row_offset], the vector at panels[j] + panel_offset, itself)."""
    rights = [e.builder.load(_vector_at(e, panel, e.scalar(panel_offset)), align=4) for panel in e.unpack(panels.value)]
    result = []
    for row, totals in zip(e.unpack(rows.value), e.unpack(sums.value), strict=True):
        left = e.splat(e.builder.load(e.builder.gep(row, [e.scalar(row_offset)])))
        pairs = zip(rights, e.unpack(totals), strict=True)
        links = [emit_multiply_add(e, left, *pair) for pair in pairs]
        result.append(e.pack([_in_place(e, link) for link in links]))
    return e.pack(result)


def _in_place(e: Emitter, vector: Any) -> Any:
    """Emits no instruction, but keeps later loads below this point.

    LLVM would else load all the rows first, run out of registers, and halve the rate.
    """
    if not (HAS_AVX512 or HAS_AVX2) or vector.type.element not in (ir.FloatType(), I32):
        return vector
    width = LANES if HAS_AVX512 else LANES // 2
    parts = []
    for first in range(0, LANES, width):
        part = e.builder.shuffle_vector(vector, vector, ir.VectorType(I32, width)(list(range(first, first + width))))
        parts.append(e.builder.asm(ir.FunctionType(part.type, [part.type]), "", "=v,0,~{memory}", [part], True))
    return e.builder.shuffle_vector(parts[0], parts[-1], ir.VectorType(I32, LANES)(list(range(LANES))))
