"""Copies of a few bytes, which masked vectors would make slowly on most processors."""

from typing import Any

from llvmlite import ir
from numba import types

from atc_det.runtime.kernels.interface.abi import Pointer
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.memory import item_bytes
from atc_det.runtime.kernels.native.primitives import Emitter, Typed, primitive

_BYTE = ir.IntType(8)


@primitive(lambda target, source, offset, size: types.void if isinstance(size, types.IntegerLiteral) else None)
def _move_bytes(e: Emitter, target: Typed, source: Typed, offset: Typed, size: Typed) -> None:
    def place(pointer: Typed) -> Any:
        first = e.builder.gep(e.builder.bitcast(pointer.value, _BYTE.as_pointer()), [e.scalar(offset)])
        return e.builder.bitcast(first, ir.VectorType(_BYTE, size.type.literal_value).as_pointer())

    e.builder.store(e.builder.load(place(source), align=1), place(target), align=1)


@inlined
def move(target: Pointer, source: Pointer, count: int) -> None:
    """Copies `count` elements, at least one. The last piece overlaps the one before, so nothing else is touched."""
    size = count * item_bytes(source)
    if size > 32:
        for offset in range(0, size - 32, 32):
            _move_bytes(target, source, offset, 32)
        _move_bytes(target, source, size - 32, 32)
    elif size >= 16:
        _move_bytes(target, source, 0, 16)
        _move_bytes(target, source, size - 16, 16)
    elif size >= 8:
        _move_bytes(target, source, 0, 8)
        _move_bytes(target, source, size - 8, 8)
    elif size >= 4:
        _move_bytes(target, source, 0, 4)
        _move_bytes(target, source, size - 4, 4)
    elif size >= 2:
        _move_bytes(target, source, 0, 2)
        _move_bytes(target, source, size - 2, 2)
    else:
        _move_bytes(target, source, 0, 1)
