"""A tile of running sums held in registers: a tuple of rows, each a tuple of vectors.

The operands' types choose the link. Equal types multiply and add. uint16 panels hold the upper halves of float32s.
int32 rows against uint32 panels are quads: four unsigned bytes times four signed ones, added up exactly.
"""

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
from atc_det.runtime.kernels.native.target import HAS_AVX2, HAS_AVX512, HAS_VNNI

_I16, _WORDS = ir.IntType(16), ir.VectorType(I32, LANES)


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


def _adder(e: Emitter, tile: Typed) -> Any:
    return e.builder.fadd if isinstance(tile.type.dtype.dtype.dtype, types.Float) else e.builder.add


@primitive(nothing)
def add_to_memory(e: Emitter, pointer: Typed, stride: Typed, tile: Typed) -> None:
    """A vector at a time, since two whole tiles do not fit in the registers."""
    for places, row in zip(_places(e, tile.type, pointer, stride), e.unpack(tile.value), strict=True):
        for place, vector in zip(places, e.unpack(row), strict=True):
            e.builder.store(_adder(e, tile)(e.builder.load(place, align=4), vector), place, align=4)


@primitive(lambda a, b: a)
def add_tiles(e: Emitter, a: Typed, b: Typed) -> Any:
    rows, add = zip(e.unpack(a.value), e.unpack(b.value), strict=True), _adder(e, a)
    return e.pack([e.pack(list(map(add, e.unpack(left), e.unpack(right)))) for left, right in rows])


@primitive(_tile)
def fma_tile(e: Emitter, rows: Typed, panels: Typed, row_offset: Typed, panel_offset: Typed, sums: Typed) -> Any:
    """A link of every chain: sums[i][j] = fma(rows[i][row_offset], the vector at panels[j] + panel_offset, itself)."""
    loaded = (e.builder.load(_vector_at(e, panel, e.scalar(panel_offset)), align=2) for panel in e.unpack(panels.value))
    rights = [_widen(e, vector) for vector in loaded]
    link = (
        _add_quads
        if (rows.type.dtype.dtype, panels.type.dtype.dtype) == (types.int32, types.uint32)
        else emit_multiply_add
    )
    result = []
    for row, totals in zip(e.unpack(rows.value), e.unpack(sums.value), strict=True):
        left = e.splat(e.builder.load(e.builder.gep(row, [e.scalar(row_offset)])))
        links = [link(e, left, *pair) for pair in zip(rights, e.unpack(totals), strict=True)]
        result.append(e.pack([_in_place(e, each) for each in links]))
    return e.pack(result)


def _wide(x: Any) -> Any:
    if x.dtype != types.uint16:
        return x
    return VectorType(types.float32) if isinstance(x, VectorType) else types.CPointer(types.float32)


@primitive(_wide)
def widened(e: Emitter, x: Typed) -> Any:
    """A vector of a panel as the link takes it, or a pointer to such."""
    return _widen(e, x.value) if isinstance(x.type, VectorType) else e.builder.bitcast(x.value, e.llvm_type(e.result))


def _widen(e: Emitter, vector: Any) -> Any:
    if vector.type.element != _I16:
        return vector
    shifted = e.builder.shl(e.builder.zext(vector, _WORDS), _WORDS([16] * LANES))
    return e.builder.bitcast(shifted, ir.VectorType(ir.FloatType(), LANES))


def _add_quads(e: Emitter, a: Any, b: Any, total: Any) -> Any:
    if HAS_VNNI:
        return e.call("llvm.x86.avx512.vpdpbusd.512", _WORDS, total, a, b)
    # As pairs of 16-bit products, which x86 and Arm have instructions for.
    halves, wide = ir.VectorType(_I16, 2 * LANES), ir.VectorType(I32, 2 * LANES)
    a, b, eight = e.builder.bitcast(a, halves), e.builder.bitcast(b, halves), halves([8] * 2 * LANES)
    evens = e.builder.and_(a, halves([0xFF] * 2 * LANES)), e.builder.ashr(e.builder.shl(b, eight), eight)
    for left, right in evens, (e.builder.lshr(a, eight), e.builder.ashr(b, eight)):
        products = e.builder.mul(e.builder.sext(left, wide), e.builder.sext(right, wide))
        pairs = e.builder.add(*(e.shuffle(products, list(range(first, 2 * LANES, 2))) for first in (0, 1)))
        total = e.builder.add(total, pairs)
    return total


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
