"""Compiles a kernel, for the kinds of its arguments, into object code with one calling convention.

A kernel is `kernel(task, scratch, *arguments) -> status`. Its machine code is `entry(words, task, scratch)`, where
`words` holds the arguments as 64-bit integers. `interface/cache.py` defines the kinds.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.kernels.interface.cache import Kind
from atc_det.runtime.kernels.native.pipeline import MACHINE, IrCompiler, link, optimise
from atc_det.runtime.kernels.native.primitives import I64, Emitter, Typed
from atc_det.runtime.system.threads import CLOCK_FUNCTION, YIELD_FUNCTION

F = TypeVar("F", bound=Callable[..., Any])

# fastmath is spelled out because a callee would otherwise inherit its caller's.
_FLAGS = {"fastmath": False, "error_model": "numpy", "boundscheck": False, "_nrt": False}

# Exactly specified functions that LLVM may call where the processor lacks the instruction.
_EXACT = {name + width for name in ("fma", "fmod", "floor", "ceil", "trunc", "rint", "sqrt") for width in ("", "f")}
_ALLOWED_IMPORTS = _EXACT | {"memcpy", "memmove", "memset", YIELD_FUNCTION, CLOCK_FUNCTION}
# Intrinsics that become calls to inexact library functions, or that round once or twice as the processor likes.
_INEXACT_INTRINSIC = re.compile(r"llvm\.(a?(sin|cos|tan)|exp\d*\.|log|pow|fmuladd)")

if numba.config.DISABLE_JIT:
    raise AtcError(Code.BAD_ENVIRONMENT, "atc-det's kernels cannot run uncompiled. Unset NUMBA_DISABLE_JIT.")


_njit = partial(numba.njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, pipeline_class=IrCompiler, **_FLAGS)


def compiled(function: F) -> F:
    """A kernel, or a large part of one."""
    return cast(F, _njit(function))


def inlined(function: F) -> F:
    """A part of a kernel that must cost no call: anything that takes or returns vectors."""
    return cast(F, _njit(function, forceinline=True))


def _function(name: Any) -> Any:
    return resolve_name(f"atc_det.runtime.kernels.{name}") if isinstance(name, str) else name


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(part) for part in kind], type(kind))
    if isinstance(kind, np.dtype):
        return types.CPointer(numba.from_dtype(kind))
    return types.int64 if kind is int else numba.typeof(_function(kind))


def _read(e: Emitter, words: Any, positions: Iterator[int], wanted: Any) -> Any:
    if isinstance(wanted, types.BaseTuple):
        return e.context.make_tuple(e.builder, wanted, [_read(e, words, positions, part) for part in wanted])
    if isinstance(wanted, types.Dispatcher):
        return e.context.get_dummy_value()
    # Atomic, so that LLVM cannot merge it into a wide load, which would wait for the caller's stores to drain.
    word = e.builder.load_atomic(e.builder.gep(words, [I64(next(positions))]), "monotonic", 8)
    return e.builder.inttoptr(word, e.llvm_type(wanted)) if isinstance(wanted, types.CPointer) else word


def object_code(kernel: Any, kinds: tuple[Kind, ...], symbol: str) -> bytes:
    parameters = types.int64, types.CPointer(types.uint8), *map(_numba_type, kinds)
    (kernel := _function(kernel)).compile(parameters)
    result = kernel.overloads[parameters]
    module = link(result.library)
    optimise(module)
    module.link_in(llvm.parse_assembly(str(_entry(result, symbol))))
    _keep_only(module, symbol)
    return cast(bytes, MACHINE.emit_object(module))


def _entry(kernel: Any, symbol: str) -> Any:
    """Written by hand, since Numba would optimise and compile the whole kernel once more inside a caller."""
    context, signature = kernel.target_context, kernel.signature
    module = context.create_module(symbol)
    words_type, scratch_type = I64.as_pointer(), context.get_value_type(signature.args[1])
    function = ir.Function(module, ir.FunctionType(I64, [words_type, I64, scratch_type]), symbol)
    e, positions = Emitter(context, ir.IRBuilder(function.append_basic_block()), types.int64), count()
    words, task, scratch = function.args
    arguments = [task, scratch, *(_read(e, words, positions, wanted) for wanted in signature.args[2:])]
    outcome, status = context.call_internal_no_propagate(e.builder, kernel.fndesc, signature, arguments)
    with e.builder.if_then(outcome.is_error):  # No such function exists, so a kernel that may raise is refused.
        e.call("raise_exception", ir.VoidType())
    e.builder.ret(e.scalar(Typed(signature.return_type, status)))
    return module


def _keep_only(module: Any, entry: str) -> None:
    """Drops what the entry cannot reach, and proves that no library function or exception is left."""
    for value in (*module.functions, *module.global_variables):
        if value.name != entry and not value.is_declaration:
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(MACHINE, llvm.create_pipeline_tuning_options()))
    called = {function.name for function in module.functions if function.is_declaration} - _ALLOWED_IMPORTS
    if refused := sorted(name for name in called if not name.startswith("llvm.") or _INEXACT_INTRINSIC.match(name)):
        raise TypeError(f"a kernel may not call {refused}")
