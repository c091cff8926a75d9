"""Compiles a kernel, for the kinds of its arguments, into object code with one calling convention.

A kernel is `kernel(task, scratch, *arguments) -> status`. Its machine code is `entry(words, task, scratch)`, where
`words` holds the arguments as 64-bit integers. An argument's kind is `int` (one word), a NumPy dtype (a pointer to
such elements, one word), a compiled function (a constant, no word) or a tuple of kinds. A tuple must not begin
with a function, or Numba tries to turn it into function pointers.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeAlias, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.kernels.native import target
from atc_det.runtime.kernels.native.primitives import I64, Emitter, Typed, primitive

Kind: TypeAlias = "type[int] | np.dtype[Any] | Callable[..., Any] | tuple[Kind, ...]"
F = TypeVar("F", bound=Callable[..., Any])

# Each thread's private memory, which a task may use as it likes. It is 64-byte aligned.
SCRATCH_BYTES = 7 << 19

# fastmath is spelled out because a callee would otherwise inherit its caller's.
_FLAGS = {"fastmath": False, "error_model": "numpy", "boundscheck": False, "_nrt": False}

# Exactly specified functions that LLVM may call where the processor lacks the instruction.
_EXACT = {name + width for name in ("fma", "fmod", "floor", "ceil", "trunc", "rint", "sqrt") for width in ("", "f")}
_ALLOWED_IMPORTS = _EXACT | {"memcpy", "memmove", "memset", "sched_yield", "clock_gettime"}

if numba.config.DISABLE_JIT:
    raise AtcError(Code.BAD_ENVIRONMENT, "atc-det's kernels cannot run uncompiled. Unset NUMBA_DISABLE_JIT.")


def compiled(function: F) -> F:
    """A kernel, or a large part of one."""
    return cast(F, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_FLAGS)(function))


def inlined(function: F) -> F:
    """A part of a kernel that must cost no call: anything that takes or returns vectors."""
    return cast(F, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_FLAGS)(function))


def describe(kind: Kind) -> str:
    """A name that tells kinds apart from one process to the next."""
    if isinstance(kind, tuple):
        return f"({','.join(map(describe, kind))})"
    if isinstance(kind, np.dtype):
        return f"{kind.name}*"
    if "<" in kind.__qualname__:
        raise TypeError(f"{kind.__qualname__} has no name of its own to be cached under")
    return f"{kind.__module__}.{kind.__qualname__}"


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(part) for part in kind], type(kind))
    if isinstance(kind, np.dtype):
        return types.CPointer(numba.from_dtype(kind))
    return types.int64 if kind is int else numba.typeof(kind)


def _read(e: Emitter, words: Any, positions: Iterator[int], wanted: Any) -> Any:
    if isinstance(wanted, types.BaseTuple):
        return e.context.make_tuple(e.builder, wanted, [_read(e, words, positions, part) for part in wanted])
    if isinstance(wanted, types.Dispatcher):
        return e.context.get_dummy_value()
    # Atomic, so that LLVM cannot merge it into a wide load, which would wait for the caller's stores to drain.
    word = e.builder.load_atomic(e.builder.gep(words, [I64(next(positions))]), "monotonic", 8)
    return e.builder.inttoptr(word, e.llvm_type(wanted)) if isinstance(wanted, types.CPointer) else word


def object_code(kernel: Callable[..., int], kinds: tuple[Kind, ...], symbol: str) -> bytes:
    @primitive(lambda words, task, scratch: types.Tuple([task, scratch, *map(_numba_type, kinds)]))
    def arguments(e: Emitter, words: Typed, task: Typed, scratch: Typed) -> Any:
        positions = count()
        rest = [_read(e, words.value, positions, wanted) for wanted in e.result.types[2:]]
        return e.context.make_tuple(e.builder, e.result, [task.value, scratch.value, *rest])

    def entry(words: Any, task: int, scratch: Any) -> int:
        return kernel(*arguments(words, task, scratch))

    signature = types.int64(types.CPointer(types.int64), types.int64, types.CPointer(types.uint8))
    function = numba.cfunc(signature, **_FLAGS)(entry)
    module = llvm.parse_assembly(function.inspect_llvm())
    _keep_only(module, function.native_name, symbol)
    return cast(bytes, target.machine().emit_object(module))


def _keep_only(module: Any, entry: str, symbol: str) -> None:
    """Drops Numba's error handling, which nothing can reach, and proves that no library function is left."""
    for value in (*module.functions, *module.global_variables):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(target.machine(), llvm.create_pipeline_tuning_options()))
    imports = {f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")}
    if imports - _ALLOWED_IMPORTS:
        raise TypeError(f"a kernel may not call {sorted(imports - _ALLOWED_IMPORTS)}")
