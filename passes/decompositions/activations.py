"""Gated activations."""

from typing import Literal

from atc_det.passes.decompositions.builder import FLOAT32, HALVES, Builder, Symbol
from atc_det.passes.decompositions.registry import decomposition


@decomposition("GeGLU")
def geglu(op: Builder, a: Symbol, b: Symbol, *, approximate: Literal["none", "tanh"] = "none") -> Symbol:
    wide = FLOAT32 if a.dtype in HALVES else a.dtype
    return (op.Gelu(a.cast(wide), approximate=approximate) * b.cast(wide)).cast(a.dtype)


@decomposition("SwiGLU")
def swiglu(op: Builder, a: Symbol, b: Symbol, *, alpha: float = 1.0) -> Symbol:
    return op.Swish(a, alpha=alpha) * b
