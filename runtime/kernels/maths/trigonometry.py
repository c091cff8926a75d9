"""Sine and cosine, in float64 and in half turns. docs/functions.md fixes every operation here."""

import numpy as np

from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import (
    any_lane,
    convert,
    fabs,
    fma,
    rint,
    splat,
    where,
)

_LARGE = 2.0**30
_INVERSE_PI_HIGH = 0.3183098861837907
_INVERSE_PI_LOW = -1.9678676675182486e-17
# 1/pi, 28 bits at a time, so that each piece's product with a float32 is exact.
_INVERSE_PI_PIECES = (
    0x517CC1B * 2.0**-28,
    0x727220A * 2.0**-56,
    0x94FE13A * 2.0**-84,
    0xBE8FA9A * 2.0**-112,
    0x6EE06DB * 2.0**-140,
    0x14ACC9E * 2.0**-168,
    0x21C820F * 2.0**-196,
)

_WIDE_SINE = (
    -0.0070221602433936285,
    0.08204647663669089,
    -0.5992513295779329,
    2.55016324026328,
    -5.167712762113707,
    3.1415926535233334,
)


@inlined
def _reduce_large(x: Vec, phase: float) -> tuple[Vec, Vec]:
    """(n, t) with x/pi + phase = n + t modulo 2. No sum rounds until the pieces left are too small to cancel it."""
    n, t = splat(0.0, x), splat(phase, x)
    for piece in _INVERSE_PI_PIECES:
        product = x * piece
        t = t + fma(rint(product * 0.5), -2.0, product)
        whole = rint(t)
        n, t = n + whole, t - whole
    return n, t


@inlined
def _shifted_sine(x: Vec, phase: float) -> Vec:
    """sin(x + phase pi)."""
    wide = convert(x, np.float64)
    n = rint(fma(wide, _INVERSE_PI_HIGH, phase))
    t = fma(wide, _INVERSE_PI_LOW, fma(wide, _INVERSE_PI_HIGH, phase - n))
    large = fabs(x) >= _LARGE
    if any_lane(large):
        large_n, large_t = _reduce_large(wide, phase)
        n, t = where(large, large_n, n), where(large, large_t, t)
    sine = t * polynomial(t * t, _WIDE_SINE)
    half = n * 0.5
    return convert(where(rint(half) == half, sine, -sine), np.float32)


@inlined
def sin(x: Vec) -> Vec:
    """The sine within 1 ULP, for every finite argument."""
    return where(x == 0.0, x, _shifted_sine(x, 0.0))


@inlined
def cos(x: Vec) -> Vec:
    """The cosine within 1 ULP, for every finite argument."""
    return _shifted_sine(x, 0.5)
