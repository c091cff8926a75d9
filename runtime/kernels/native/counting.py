"""Index arithmetic without the checks of `divmod` and `range`, whose exceptions a kernel cannot raise."""

from collections.abc import Callable
from typing import Any

from numba import types

from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Emitter, Typed, primitive


@primitive(lambda index, size: types.UniTuple(types.int64, 2))
def split_index(e: Emitter, index: Typed, size: Typed) -> Any:
    """`divmod` of an index that is not negative by a size that is positive."""
    a, b = e.scalar(index), e.scalar(size)
    return e.pack([e.builder.udiv(a, b), e.builder.urem(a, b)])


@inlined
def steps(start: int, stop: int, step: int) -> range:
    """`range` for a positive step that is not a constant."""
    return range(start, stop, max(step, 1))


@inlined
def divide_up(size: int, step: int) -> int:
    return int(split_index(size + step - 1, step)[0])


def _checked(operation: str) -> Callable[..., Any]:
    """Gives the int64 result, and whether it overflowed."""

    def emit(e: Emitter, a: Typed, b: Typed) -> Any:
        pair = getattr(e.builder, f"{operation}_with_overflow")(e.scalar(a), e.scalar(b))
        return e.context.make_tuple(e.builder, e.result, [e.builder.extract_value(pair, index) for index in (0, 1)])

    return primitive(lambda a, b: types.Tuple([types.int64, types.boolean]))(emit)


checked_sum, checked_product = _checked("sadd"), _checked("smul")


@inlined
def round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple
