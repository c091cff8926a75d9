"""x86's own conversions between float32 and float16, which is held as uint16."""

from typing import Any

from llvmlite import ir
from numba import types

from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.kernels.interface.target import FEATURES, HAS_AVX512, HAS_ONLY_AVX2
from atc_det.runtime.kernels.native.primitives import Emitter, Typed, VectorType, primitive

HAS_F16C = (HAS_AVX512 or HAS_ONLY_AVX2) and "+f16c" in FEATURES.split(",")
_HALVES = ir.VectorType(ir.HalfType(), LANES)


@primitive(lambda half: VectorType(types.float32))
def widen(e: Emitter, half: Typed) -> Any:
    return e.builder.fpext(e.builder.bitcast(half.value, _HALVES), e.llvm_type(e.result))


@primitive(lambda x: VectorType(types.uint16))
def narrow(e: Emitter, x: Typed) -> Any:
    return e.builder.bitcast(e.builder.fptrunc(x.value, _HALVES), e.llvm_type(e.result))
