"""Pointers, and moving vectors through them. Offsets count elements; nothing needs alignment."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.kernels.interface.target import HAS_ONLY_AVX2
from atc_det.runtime.kernels.native.primitives import (
    I32,
    I64,
    Emitter,
    Typed,
    VectorType,
    declare,
    element_of,
    nothing,
    primitive,
    suffix,
)

declare(
    operator.add,
    lambda *args: args[0] if isinstance(args[0], types.CPointer) and isinstance(args[-1], types.Integer) else None,
    lambda e, pointer, offset: e.builder.gep(pointer.value, [e.scalar(offset)]),
    (types.CPointer, types.Integer),
)


def _loaded(pointer: Any, *_: Any) -> VectorType:
    return VectorType(pointer.dtype)


def _in_memory(e: Emitter, pointer: Typed) -> Any:
    """The vector type behind a pointer, where a boolean is a byte."""
    return ir.VectorType(e.context.get_data_type(pointer.type.dtype), LANES)


def _from_memory(e: Emitter, value: Any) -> Any:
    return e.builder.icmp_unsigned("!=", value, value.type(None)) if e.result.dtype == types.boolean else value


def _first_lanes(e: Emitter, count: Any) -> Any:
    numbers = ir.VectorType(I32, LANES)(list(range(LANES)))
    return e.builder.icmp_signed("<", numbers, e.splat(e.builder.trunc(count, I32)))


def _whole_or_part(e: Emitter, count: Any) -> Any:
    return e.builder.if_else(e.builder.icmp_signed(">=", count, I64(LANES)), likely=True)


@primitive(_loaded)
def load(e: Emitter, pointer: Typed, count: Typed | None = None) -> Any:
    """Reads 16 lanes, or the first `count` if that is fewer; the others are then zero."""
    vector = _in_memory(e, pointer)
    address = e.builder.bitcast(pointer.value, vector.as_pointer())
    if count is None:
        return _from_memory(e, e.builder.load(address, align=1))
    result, wanted = cgutils.alloca_once(e.builder, vector), e.scalar(count)
    with _whole_or_part(e, wanted) as (whole, part):
        with whole:
            e.builder.store(e.builder.load(address, align=1), result)
        with part:
            name = f"llvm.masked.load.{suffix(vector)}.p0"
            e.builder.store(e.call(name, vector, address, I32(1), _first_lanes(e, wanted), vector(None)), result)
    return _from_memory(e, e.builder.load(result))


@primitive(lambda pointer, x, *_: types.void if x == VectorType(pointer.dtype) else None)
def store(e: Emitter, pointer: Typed, x: Typed, count: Typed | None = None) -> None:
    """Writes 16 lanes, or the first `count` if that is fewer."""
    vector = _in_memory(e, pointer)
    address = e.builder.bitcast(pointer.value, vector.as_pointer())
    value = e.builder.zext(x.value, vector) if x.type.dtype == types.boolean else x.value
    if count is None:
        e.builder.store(value, address, align=1)
        return
    wanted = e.scalar(count)
    with _whole_or_part(e, wanted) as (whole, part):
        with whole:
            e.builder.store(value, address, align=1)
        with part:
            _store_part(e, value, address, wanted)


def _store_part(e: Emitter, value: Any, address: Any, count: Any) -> None:
    def masked() -> None:
        e.call(
            f"llvm.masked.store.{suffix(value.type)}.p0", ir.VoidType(), value, address, I32(1), _first_lanes(e, count)
        )

    if not HAS_ONLY_AVX2 or value.type.element != ir.FloatType():
        masked()
        return
    # AMD takes many cycles over AVX2's masked store, and most counts of channels are multiples of 8.
    with e.builder.if_else(e.builder.icmp_signed("==", count, I64(LANES // 2))) as (half, other):
        with half:
            low = e.builder.shuffle_vector(value, value, ir.VectorType(I32, LANES // 2)(list(range(LANES // 2))))
            e.builder.store(low, e.builder.bitcast(address, low.type.as_pointer()), align=1)
        with other:
            masked()


@primitive(_loaded)
def load_repeated(e: Emitter, pointer: Typed) -> Any:
    """Reads one element into every lane."""
    return _from_memory(e, e.splat(e.builder.load(pointer.value, align=1)))


@primitive(_loaded)
def gather(e: Emitter, pointer: Typed, stride: Typed, count: Typed) -> Any:
    """Reads lanes `stride` apart. Those from `count` on, which is at least 1, repeat the last one."""
    last = e.builder.sub(e.scalar(count), I64(1))
    vector = _in_memory(e, pointer)(ir.Undefined)
    for index in range(LANES):
        position = e.call("llvm.smin.i64", I64, I64(index), last)
        element = e.builder.load(e.builder.gep(pointer.value, [e.builder.mul(position, e.scalar(stride))]), align=1)
        vector = e.builder.insert_element(vector, element, I32(index))
    return _from_memory(e, vector)


@primitive(lambda source, like: types.CPointer(element_of(like)))
def pointer_to(e: Emitter, source: Typed, like: Typed) -> Any:
    """An address, or another pointer, as a pointer to elements like `like`."""
    cast = e.builder.bitcast if isinstance(source.type, types.CPointer) else e.builder.inttoptr
    return cast(source.value, e.llvm_type(e.result))


@primitive(lambda pointer: types.int64)
def address_of(e: Emitter, pointer: Typed) -> Any:
    return e.builder.ptrtoint(pointer.value, I64)


def _stacked(like: Any, count: Any) -> Any:
    element = like.instance_type if isinstance(like, types.NumberClass) else like
    return types.CPointer(element) if isinstance(count, types.IntegerLiteral) else None


@primitive(_stacked)
def stack(e: Emitter, like: Typed, count: Typed) -> Any:
    """Room in the caller's frame for a constant number of values like `like`, not initialised."""
    with e.builder.goto_entry_block():
        room = e.builder.alloca(e.context.get_data_type(e.result.dtype), size=count.type.literal_value)
    room.align = 64  # So that no vector straddles two cache lines.
    return room


@primitive(nothing)
def prefetch(e: Emitter, pointer: Typed) -> None:
    """Asks for a line in the second-level cache. Any address is safe."""
    address = e.builder.bitcast(pointer.value, ir.IntType(8).as_pointer())
    e.call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


@primitive(lambda pointer: types.int64)
def item_bytes(e: Emitter, pointer: Typed) -> Any:
    return I64(e.context.get_abi_sizeof(e.context.get_data_type(pointer.type.dtype)))


@primitive(lambda target, target_stride, source, *_: types.void if target == source else None)
def transpose(
    e: Emitter, target: Typed, target_stride: Typed, source: Typed, source_stride: Typed, count: Typed
) -> None:
    """Turns 16 rows of 16 elements. Source rows from `count` on, which is at least 1, repeat the last one."""

    def row(pointer: Typed, stride: Typed, index: Any) -> Any:
        place = e.builder.gep(pointer.value, [e.builder.mul(index, e.scalar(stride))])
        return e.builder.bitcast(place, _in_memory(e, pointer).as_pointer())

    last = e.builder.sub(e.scalar(count), I64(1))
    indices = (e.call("llvm.smin.i64", I64, I64(index), last) for index in range(LANES))
    rows = [e.builder.load(row(source, source_stride, index), align=1) for index in indices]
    for bit in 8, 4, 2, 1:  # Each round swaps one bit of the row's number with that bit of the lane's.
        low = [lane + LANES - bit if lane & bit else lane for lane in range(LANES)]
        masks = [ir.VectorType(I32, LANES)([lane + shift for lane in low]) for shift in (0, bit)]
        rows = [e.builder.shuffle_vector(rows[i & ~bit], rows[i | bit], masks[bool(i & bit)]) for i in range(LANES)]
    for index, vector in enumerate(rows):
        e.builder.store(vector, row(target, target_stride, I64(index)), align=1)
