"""The recipes of docs/functions.md, one value at a time. The constants are read from that page.

Arithmetic on np.float32 rounds to float32, also when the other operand is a Python number. Names of type
np.float64 or float hold the page's float64 values.
"""

import math
from fractions import Fraction
from functools import partial

import numpy as np

from tests.oracle.ieee import fma32, fma64, round32
from tests.oracle.page import read_constants

_constants = partial(read_constants, "functions.md")

(LOG2_E,) = _constants("LOG2_E")
(LN2_HIGH,) = _constants("LN2_HIGH")
(LN2_LOW,) = _constants("LN2_LOW")
(SQRT_HALF,) = _constants("SQRT_HALF")
EXP = _constants("EXP")
TANH = _constants("TANH")
ERF_NEAR = _constants("ERF_NEAR")
ERF_FAR = _constants("ERF_FAR")
LOG = _constants("LOG")
(WIDE_LOG2_E,) = _constants("WIDE_LOG2_E")
(INVERSE_PI_HIGH,) = _constants("INVERSE_PI_HIGH")
(INVERSE_PI_LOW,) = _constants("INVERSE_PI_LOW")
INVERSE_PI_DIGITS = _constants("INVERSE_PI_DIGITS")
WIDE_EXP2 = _constants("WIDE_EXP2")
WIDE_LOG2 = _constants("WIDE_LOG2")
WIDE_SOFTPLUS = _constants("WIDE_SOFTPLUS")
WIDE_SINE = _constants("WIDE_SINE")

ZERO, ONE, INFINITY, NAN = np.float32([0, 1, np.inf, np.nan])


def _horner(fma, x, coefficients):
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def _reduce(x):
    n = round(Fraction(float(x)) * Fraction(LOG2_E))
    r = fma32(n, -LN2_LOW, fma32(n, -LN2_HIGH, x))
    return n, r, _horner(fma32, r, EXP)


def _exp2(z):
    z = min(max(z, -200.0), 200.0)
    n = round(z)
    f = z - n
    return math.ldexp(1, n), f * _horner(fma64, f, WIDE_EXP2)


def _split(x):
    m, k = math.frexp(x)
    return (k, np.float32(m)) if m >= SQRT_HALF else (k - 1, np.float32(2 * m))


def _assemble(k, f, c):
    return fma32(k, LN2_HIGH, f + fma32(f * f, _horner(fma32, f, LOG), fma32(k, LN2_LOW, c)))


def _log2(x):
    if x == 0:
        return -math.inf
    if x == INFINITY:
        return math.inf
    k, m = _split(x)
    s = (float(m) - 1) / (float(m) + 1)
    return fma64(s, _horner(fma64, s * s, WIDE_LOG2), k)


def _shifted_sine(x, phase):
    if not np.isfinite(x):
        return NAN
    x = float(x)
    if abs(x) < 2**30:
        n = round(fma64(x, INVERSE_PI_HIGH, phase))
        t = fma64(x, INVERSE_PI_LOW, fma64(x, INVERSE_PI_HIGH, phase - n))
    else:
        n, t = 0, phase
        for place, digit in enumerate(INVERSE_PI_DIGITS, start=1):
            product = x * math.ldexp(digit, -28 * place)
            t = t + (product - 2 * round(product / 2))
            n, t = n + round(t), t - round(t)
    sine = t * _horner(fma64, t * t, WIDE_SINE)
    return np.float32(-sine if n % 2 else sine)


def exp(x):
    if np.isnan(x):
        return NAN
    if x < -104:
        return ZERO
    n, r, p = _reduce(min(x, np.float32(89)))
    return round32(Fraction(float(fma32(r, p, 1))) * Fraction(2) ** n)


@np.errstate(over="ignore")
def expm1(x):
    if np.isnan(x):
        return NAN
    scale, excess = _exp2(float(x) * WIDE_LOG2_E)
    return np.copysign(np.float32(fma64(scale, excess, scale - 1)), x)


def tanh(x):
    if np.isnan(x):
        return NAN
    a = min(abs(x), np.float32(10))
    if a < 0.625:
        return np.copysign(fma32(_horner(fma32, a * a, TANH) * (a * a), a, a), x)
    n, r, p = _reduce(a + a)
    return np.copysign(1 - 2 / fma32(fma32(r, p, 1), 2**n, 1), x)


def sigmoid(x):
    if np.isnan(x):
        return NAN
    if x < -104:
        return ZERO
    n, r, p = _reduce(-min(x, np.float32(20)))
    raised, lowering = np.float32(math.ldexp(1, 64 - n)), np.float32(math.ldexp(1, -64))
    head = fma32(raised, lowering, 1)
    lost = fma32(raised, lowering, 1 - head)
    return raised / (head + fma32(r, p, lost)) * lowering


def softplus(x):
    if np.isnan(x):
        return NAN
    scale, excess = _exp2(-abs(float(x)) * WIDE_LOG2_E)
    u = fma64(scale, excess, scale)
    s = u / (u + 2)
    return np.float32(fma64(s, _horner(fma64, s * s, WIDE_SOFTPLUS), max(x, ZERO)))


def log(x):
    if np.isnan(x) or x < 0:
        return NAN
    if x == 0:
        return -INFINITY
    if x == INFINITY:
        return x
    k, m = _split(x)
    return _assemble(k, m - 1, ZERO)


def log1p(x):
    if np.isnan(x) or x < -1:
        return NAN
    if x == -1:
        return -INFINITY
    if x in (ZERO, INFINITY):
        return x
    u = x + 1
    k, m = _split(u)
    return _assemble(0, x, ZERO) if k == 0 else _assemble(k, m - 1, (x - (u - 1)) / u)


def erf(x):
    if np.isnan(x):
        return NAN
    a = min(abs(x), np.float32(4))
    if a < 1:
        return np.copysign(fma32(_horner(fma32, a * a, ERF_NEAR), a, a), x)
    root = _horner(fma32, a - 1, ERF_FAR)
    return np.copysign(fma32(-(root * root), root * root, 1), x)


def sin(x):
    return x if x == 0 else _shifted_sine(x, 0.0)


def cos(x):
    return _shifted_sine(x, 0.5)


@np.errstate(over="ignore", invalid="ignore")
def power(x, y):
    if y == 2:
        return x * x
    if y == 3:
        return (x * x) * x
    if y == 0 or x == 1 or (x == -1 and np.isinf(y)):
        return ONE
    if np.isnan(x) or np.isnan(y):
        return NAN
    if -INFINITY < x < 0 and np.isfinite(y) and not float(y).is_integer():
        return NAN
    scale, excess = _exp2(float(y) * _log2(abs(x)))
    result = np.float32(fma64(scale, excess, scale))
    return np.copysign(result, x) if np.isfinite(y) and float(y) % 2 == 1 else result
