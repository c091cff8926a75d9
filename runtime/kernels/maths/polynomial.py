"""Polynomials, evaluated in one fixed order."""

from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.members import member
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import (
    fma,
    splat,
)


@inlined
def polynomial(x: Vec, coefficients: tuple[float, ...]) -> Vec:
    """Horner's rule with one fma a step. The highest power's coefficient comes first."""
    total = splat(coefficients[0], x)
    for index in range(1, len(coefficients)):
        total = fma(total, x, member(coefficients, index))
    return total
