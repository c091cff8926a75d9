"""How a Python name or operator becomes LLVM instructions inside a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from atc_det.runtime.kernels.interface.abi import LANES

# These exist only in compiled code, where Numba checks their types.
Vec: TypeAlias = Any
Scalar: TypeAlias = Any

I32, I64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vec({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


class Typed(NamedTuple):
    """An argument of a primitive: its Numba type and its LLVM value."""

    type: Any
    value: Any


class Emitter:
    """What a primitive writes its instructions with."""

    def __init__(self, context: Any, builder: Any, result: Any) -> None:
        self.context, self.builder, self.result = context, builder, result

    def llvm_type(self, numba_type: Any) -> Any:
        return self.context.get_value_type(numba_type)

    def scalar(self, argument: Typed, dtype: Any = types.int64) -> Any:
        return self.context.cast(self.builder, argument.value, argument.type, dtype)

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, I32(0))
        return self.shuffle(first, [0] * LANES)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(I32, LANES)(lanes))

    def vector(self, argument: Typed, dtype: Any) -> Any:
        """A scalar takes the vector's type, so that a Python literal never widens float32."""
        if isinstance(argument.type, VectorType):
            return argument.value
        return self.splat(self.scalar(argument, dtype))

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def pack(self, values: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, values)

    def unpack(self, array: Any) -> list[Any]:
        return list(cgutils.unpack_tuple(self.builder, array))


def suffix(vector: Any) -> str:
    """The name that LLVM's intrinsics use for a vector type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def declare(name: Any, result_of: Callable[..., Any], emit: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    """Makes `name` callable in kernels. `result_of` maps argument types to the result's type, or None to decline."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(name)
        prefer_literal = True

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            result = None if keywords else result_of(*arguments)
            return None if result is None else result(*arguments)

    def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        value = emit(Emitter(context, builder, signature.return_type), *map(Typed, signature.args, values))
        return context.get_dummy_value() if signature.return_type == types.void else value

    infer_global(name, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(name, *pattern)(lower)


def primitive(result_of: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates an emitter. Kernels call it by the same name, without the first argument."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        declare(emit, result_of, emit)
        return emit

    return decorate


def nothing(*_: Any) -> Any:
    return types.void


def element_of(like: Any) -> Any:
    """The element type of a vector, a pointer or a NumPy scalar class such as `np.float32`."""
    return like.instance_type if isinstance(like, types.NumberClass) else like.dtype
