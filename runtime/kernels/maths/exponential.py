"""The exponential and the functions made from it. docs/functions.md fixes every operation here."""

import numpy as np

from atc_det.runtime.kernels.interface.target import HAS_AVX512
from atc_det.runtime.kernels.maths.constants import LN2_HIGH, LN2_LOW
from atc_det.runtime.kernels.maths.polynomial import polynomial
from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import (
    bitcast,
    bits,
    convert,
    copysign,
    fabs,
    fma,
    scale_by_power_of_two,
    where,
)

_LOG2_E = 1.4426950216293335
_WIDE_LOG2_E = 1.4426950408889634

# Adding one of these rounds to an integer, and leaves that integer in the sum's lowest bits.
_ROUNDER = 1.5 * 2.0**23
_WIDE_ROUNDER = 1.5 * 2.0**52

_EXP = (0.0013821058673784137, 0.008368674665689468, 0.04166826233267784, 0.1666652113199234, 0.4999999403953552, 1.0)
_TANH = (-0.0056922961957752705, 0.02062816731631756, -0.05373651534318924, 0.13331405818462372, -0.3333328068256378)
_WIDE_EXP2 = (
    1.3215483835003075e-06,
    1.530361012173586e-05,
    0.00015403629563175044,
    0.0013333478812771345,
    0.009618128942563938,
    0.055504109060087715,
    0.2402265069648903,
    0.6931471805568766,
)
_WIDE_SOFTPLUS = (
    0.24424899772143602,
    0.21389962076598604,
    0.28621042070282104,
    0.39998678192645504,
    0.6666667948432441,
    1.999999999798856,
)


@inlined
def _reduce(x: Vec) -> tuple[Vec, Vec, Vec]:
    """(n, r, p) with e^x = 2^n (1 + r p). Only the low 22 bits of the integer n mean anything."""
    rounded = fma(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    return bits(rounded), r, polynomial(r, _EXP)


@inlined
def _two_to(n: Vec) -> Vec:
    """2^n for n from -126 to 127, of which only the low 9 bits are read."""
    return bitcast((n + 127) << 23, np.float32)


@inlined
def wide_exp2(z: Vec) -> tuple[Vec, Vec]:
    """(scale, excess) with 2^z = scale (1 + excess), in float64. z is clamped far outside float32's range."""
    z = where(z > 200.0, 200.0, z)
    z = where(z < -200.0, -200.0, z)
    rounded = z + _WIDE_ROUNDER
    fraction = z - (rounded - _WIDE_ROUNDER)
    return bitcast((bits(rounded) + 1023) << 52, np.float64), fraction * polynomial(fraction, _WIDE_EXP2)


@inlined
def exp(x: Vec) -> Vec:
    """e^x within 2 ULP. Exactly +0 below -104."""
    vanishes = x < -104.0
    # Masked scores compute e^0 instead, because a product that underflows is slow on Intel.
    n, r, p = _reduce(where(vanishes, 0.0, where(x > 89.0, 89.0, x)))
    if HAS_AVX512:
        return where(vanishes, 0.0, scale_by_power_of_two(fma(r, p, 1.0), bitcast(n, np.float32) - _ROUNDER))
    # Two factors reach both the subnormals and infinity, and only the second one rounds.
    half = n >> 1
    return where(vanishes, 0.0, fma(r, p, 1.0) * _two_to(half) * _two_to(n - half))


@inlined
def expm1(x: Vec) -> Vec:
    """e^x - 1 within 1 ULP."""
    scale, excess = wide_exp2(convert(x, np.float64) * _WIDE_LOG2_E)
    return copysign(convert(fma(scale, excess, scale - 1.0), np.float32), x)


@inlined
def tanh(x: Vec) -> Vec:
    """The hyperbolic tangent within 2 ULP, never outside [-1, 1]."""
    a = fabs(x)
    a = where(a > 10.0, 10.0, a)
    square = a * a
    near = fma(polynomial(square, _TANH) * square, a, a)
    n, r, p = _reduce(a + a)
    far = 1.0 - 2.0 / fma(fma(r, p, 1.0), _two_to(n), 1.0)
    return copysign(where(a < 0.625, near, far), x)


@inlined
def sigmoid(x: Vec) -> Vec:
    """1 / (1 + e^-x) within 2 ULP, never outside [0, 1]."""
    vanishes = x < -104.0
    n, r, p = _reduce(-where(vanishes, 0.0, where(x > 20.0, 20.0, x)))
    # The result is t / (1 + t + r p) with t = 2^-n, which is held 2^64 times too large so that it stays normal.
    raised = _two_to(64 - n)
    head = fma(raised, 2.0**-64, 1.0)
    lost = fma(raised, 2.0**-64, 1.0 - head)
    return where(vanishes, 0.0, raised / (head + fma(r, p, lost)) * 2.0**-64)


@inlined
def softplus(x: Vec) -> Vec:
    """log(1 + e^x) within 1 ULP."""
    wide = convert(x, np.float64)
    scale, excess = wide_exp2(fabs(wide) * -_WIDE_LOG2_E)
    small = fma(scale, excess, scale)
    # log(1 + u) = 2 atanh(u / (2 + u)), which loses nothing when u is tiny.
    s = small / (small + 2.0)
    return convert(fma(s, polynomial(s * s, _WIDE_SOFTPLUS), where(wide > 0.0, wide, 0.0)), np.float32)
