"""Logarithms. docs/functions.md fixes every operation here."""

import numpy as np

from atc_det.runtime.kernels.maths.constants import LN2_HIGH, LN2_LOW
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import (
    bitcast,
    bits,
    convert,
    fma,
    splat,
    where,
)

_SQRT_HALF_BITS = 0x3F3504F3

_LOG = (
    -0.07619061321020126,
    0.12912988662719727,
    -0.13248087465763092,
    0.14180850982666016,
    -0.16608409583568573,
    0.20002004504203796,
    -0.25001609325408936,
    0.33333325386047363,
    -0.49999988079071045,
)
_WIDE_LOG2 = (
    0.2829100757827043,
    0.3199049846944167,
    0.4122092703351216,
    0.5770779421778603,
    0.9617966941140368,
    2.88539008177785,
)


@inlined
def _split(x: Vec) -> tuple[Vec, Vec]:
    """(k, m) with x = 2^k m and m between sqrt(1/2) and sqrt(2), for a finite x above zero."""
    subnormal = x < 2.0**-126
    pattern = bits(x * where(subnormal, splat(2.0**23, x), 1.0))
    k = (pattern - _SQRT_HALF_BITS) >> 23
    return convert(where(subnormal, k - 23, k), np.float32), bitcast(pattern - (k << 23), np.float32)


@inlined
def _assemble(k: Vec, f: Vec, correction: Vec) -> Vec:
    """k ln 2 + log(1 + f) + correction, smallest terms first."""
    tail = fma(f * f, polynomial(f, _LOG), fma(k, LN2_LOW, correction))
    return fma(k, LN2_HIGH, f + tail)


@inlined
def _with_special_cases(x: Vec, logarithm: Vec) -> Vec:
    logarithm = where(x < np.inf, logarithm, x)
    return where(x < 0.0, np.nan, where(x == 0.0, -np.inf, logarithm))


@inlined
def wide_log2(x: Vec) -> Vec:
    """The binary logarithm of float32 lanes, in float64. Exact for powers of two."""
    k, m = _split(x)
    wide = convert(m, np.float64)
    s = (wide - 1.0) / (wide + 1.0)
    logarithm = fma(s, polynomial(s * s, _WIDE_LOG2), convert(k, np.float64))
    return _with_special_cases(convert(x, np.float64), logarithm)


@inlined
def log(x: Vec) -> Vec:
    """The natural logarithm within 2 ULP."""
    k, m = _split(x)
    return _with_special_cases(x, _assemble(k, m - 1.0, splat(0.0, x)))


@inlined
def log1p(x: Vec) -> Vec:
    """log(1 + x) within 2 ULP."""
    u = x + 1.0
    k, m = _split(u)
    # Near zero x is its own reduced argument. Elsewhere the correction gives back what rounding u lost.
    near = k == 0.0
    logarithm = _assemble(k, where(near, x, m - 1.0), where(near, 0.0, (x - (u - 1.0)) / u))
    return where(x == 0.0, x, _with_special_cases(u, logarithm))
