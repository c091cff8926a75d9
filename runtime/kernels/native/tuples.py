"""Tuples whose members differ in type, which Numba cannot loop over."""

from typing import Any

from numba import types
from numba.core.registry import cpu_target

from atc_det.runtime.kernels.native.primitives import I64, Emitter, Typed, primitive


def _signature(function: Any, member: Any, others: list[Any]) -> Any:
    return function.get_call_type(cpu_target.typing_context, (member, types.int64, *map(types.unliteral, others)), {})


def _results(function: Any, members: Any, *others: Any) -> Any:
    return types.Tuple([_signature(function, member, list(others)).return_type for member in members])


@primitive(_results)
def each(e: Emitter, function: Typed, members: Typed, *others: Typed) -> Any:
    """The tuple of `function(member, its index, *others)`."""
    results = []
    for index, (member, value) in enumerate(zip(members.type, e.unpack(members.value), strict=True)):
        signature = _signature(function.type, member, [other.type for other in others])
        call = e.context.get_function(function.type, signature)
        results.append(call(e.builder, [value, I64(index), *(other.value for other in others)]))
    return e.context.make_tuple(e.builder, e.result, results)
