"""Shuffles that reduce many vectors at once."""

from typing import Any

from llvmlite import ir
from numba import types

from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.kernels.native.primitives import I32, Emitter, Typed, VectorType, primitive


@primitive(lambda a, b, distance: types.UniTuple(a, 2) if isinstance(distance, types.IntegerLiteral) else None)
def trade_lanes(e: Emitter, a: Typed, b: Typed, distance: Typed) -> Any:
    """Lane i + `distance` of `a` trades places with lane i of `b`, for each i without that bit.

    It takes two vectors, or two tuples of them.
    """
    bit = distance.type.literal_value
    kept = [index + LANES - bit if index & bit else index for index in range(LANES)]

    def shuffled(shift: int) -> Any:
        lanes = ir.VectorType(I32, LANES)([index + shift for index in kept])
        if isinstance(a.type, VectorType):
            return e.builder.shuffle_vector(a.value, b.value, lanes)
        parts = zip(e.unpack(a.value), e.unpack(b.value), strict=True)
        return e.context.make_tuple(e.builder, a.type, [e.builder.shuffle_vector(*pair, lanes) for pair in parts])

    return e.pack([shuffled(0), shuffled(bit)])
