"""Cosine windows. They are computed in float32, whatever the output's type."""

import math

import onnx_ir as ir

from atc_det.passes.decompositions.builder import FLOAT32, Builder, Symbol
from atc_det.passes.decompositions.registry import decomposition

_FIRST_OPSET_WITH_HAMMING_COEFFICIENTS = 29


def _angles(op: Builder, size: Symbol, periodic: int) -> Symbol:
    count = size.cast(FLOAT32)
    return op.Range(0.0, count, 1.0) * (math.tau / (count if periodic else count - 1))


@decomposition("BlackmanWindow")
def blackman(op: Builder, size: Symbol, *, periodic: int = 1, output_datatype: int = 1) -> Symbol:
    angles = _angles(op, size, periodic)
    return (0.42 - 0.5 * op.Cos(angles) + 0.08 * op.Cos(angles * 2)).cast(ir.DataType(output_datatype))


@decomposition("HammingWindow")
def hamming(
    op: Builder, size: Symbol, *, periodic: int = 1, output_datatype: int = 1, alpha: float = 0.54, beta: float = 0.46
) -> Symbol:
    if op.opset < _FIRST_OPSET_WITH_HAMMING_COEFFICIENTS:
        alpha, beta = 25 / 46, 21 / 46
    return (alpha - beta * op.Cos(_angles(op, size, periodic))).cast(ir.DataType(output_datatype))


@decomposition("HannWindow")
def hann(op: Builder, size: Symbol, *, periodic: int = 1, output_datatype: int = 1) -> Symbol:
    return (0.5 - 0.5 * op.Cos(_angles(op, size, periodic))).cast(ir.DataType(output_datatype))
