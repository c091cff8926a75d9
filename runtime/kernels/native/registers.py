"""Inline assembly, which takes a vector a register at a time. For AVX2 and AVX-512."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from atc_det.runtime.kernels.interface.abi import LANES
from atc_det.runtime.kernels.interface.target import HAS_AVX512
from atc_det.runtime.kernels.native.primitives import I32, Emitter

llvm.initialize_native_asmparser()


def by_registers(e: Emitter, emit: Callable[..., Any], *vectors: Any) -> Any:
    """Joins what `emit` makes of each register's share of the vectors, whose lanes have 32 bits."""
    width, parts = LANES if HAS_AVX512 else LANES // 2, []
    for first in range(0, LANES, width):
        lanes = ir.VectorType(I32, width)(list(range(first, first + width)))
        parts.append(emit(*(e.builder.shuffle_vector(vector, vector, lanes) for vector in vectors)))
    return e.builder.shuffle_vector(parts[0], parts[-1], ir.VectorType(I32, LANES)(list(range(LANES))))
