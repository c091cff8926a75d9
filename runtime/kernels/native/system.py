"""What threads need from the processor: atomics, indirect calls, waiting and the floating-point mode."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from atc_det.runtime.kernels.interface.target import IS_X86
from atc_det.runtime.kernels.native.primitives import I32, I64, Emitter, Typed, nothing, primitive
from atc_det.runtime.system.threads import CLOCK_FUNCTION, MONOTONIC_CLOCK, YIELD_FUNCTION

BYTES = ir.IntType(8).as_pointer()
KERNEL = ir.FunctionType(I64, [I64.as_pointer(), I64, BYTES])


def _word(*_: Any) -> Any:
    return types.int64


@primitive(_word)
def fetch_add(e: Emitter, cell: Typed, amount: Typed) -> Any:
    return e.builder.atomic_rmw("add", cell.value, e.scalar(amount), "acq_rel")


@primitive(_word)
def load_acquire(e: Emitter, cell: Typed) -> Any:
    return e.builder.load_atomic(cell.value, "acquire", 8)


@primitive(nothing)
def store_release(e: Emitter, cell: Typed, word: Typed) -> None:
    e.builder.store_atomic(e.scalar(word), cell.value, "release", 8)


@primitive(_word)
def call_kernel(e: Emitter, address: Typed, words: Typed, task: Typed, scratch: Typed) -> Any:
    function = e.builder.inttoptr(address.value, KERNEL.as_pointer())
    return e.builder.call(function, [words.value, e.scalar(task), scratch.value])


@primitive(nothing)
def pause(e: Emitter) -> None:
    if IS_X86:
        e.call("llvm.x86.sse2.pause", ir.VoidType())
    else:
        e.call("llvm.aarch64.hint", ir.VoidType(), I32(1))


@primitive(nothing)
def yield_processor(e: Emitter) -> None:
    e.call(YIELD_FUNCTION, I32)


@primitive(_word)
def exchange_float_mode(e: Emitter, mode: Typed) -> Any:
    """Sets this thread's mode and returns the one before."""
    if not IS_X86:
        before = e.call("llvm.aarch64.get.fpcr", I64)
        e.call("llvm.aarch64.set.fpcr", ir.VoidType(), e.scalar(mode))
        return before
    cell = cgutils.alloca_once(e.builder, I32)
    e.call("llvm.x86.sse.stmxcsr", ir.VoidType(), e.builder.bitcast(cell, BYTES))
    before = e.builder.zext(e.builder.load(cell), I64)
    e.builder.store(e.scalar(mode, types.int32), cell)
    e.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), e.builder.bitcast(cell, BYTES))
    return before


@primitive(_word)
def nanoseconds(e: Emitter) -> Any:
    """The clock of `time.monotonic_ns`."""
    parts = cgutils.alloca_once(e.builder, I64, size=2)
    e.call(CLOCK_FUNCTION, I32, I32(MONOTONIC_CLOCK), parts)
    seconds, rest = (e.builder.load(e.builder.gep(parts, [I64(index)])) for index in range(2))
    return e.builder.add(e.builder.mul(seconds, I64(10**9)), rest)
