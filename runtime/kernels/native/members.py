"""Indexing a tuple of numbers. Numba's own way may raise IndexError, unless LLVM happens to unroll the loop."""

from typing import Any

from llvmlite import ir
from numba import types

from atc_det.runtime.kernels.native.primitives import I32, Emitter, Typed, primitive


@primitive(lambda numbers, index: numbers.dtype if isinstance(numbers, types.UniTuple) else None)
def member(e: Emitter, numbers: Typed, index: Typed) -> Any:
    """`numbers[index]`, for an index that is in range and not negative."""
    vector = ir.VectorType(e.llvm_type(e.result), len(numbers.type))(ir.Undefined)
    for position, number in enumerate(e.unpack(numbers.value)):
        vector = e.builder.insert_element(vector, number, I32(position))
    return e.builder.extract_element(vector, e.scalar(index))
