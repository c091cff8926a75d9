"""The recipes of docs/functions64.md, one Python float at a time. The constants are read from that page."""

import math
from fractions import Fraction
from functools import partial, wraps
from math import copysign, factorial, inf, nan
from typing import NamedTuple

import mpmath

from tests.oracle.ieee import fma64, round64
from tests.oracle.page import read_constants


class Pair(NamedTuple):
    high: float
    low: float = 0.0

    def __neg__(self):
        return Pair(-self.high, -self.low)


_constants = partial(read_constants, "functions64.md")

(LOG2_E,) = _constants("LOG2_E")
(SQRT_HALF,) = _constants("SQRT_HALF")
(TWO_OVER_PI,) = _constants("TWO_OVER_PI")
(HALF_PI_LOWEST,) = _constants("HALF_PI_LOWEST")
(SLOPE,) = _constants("SLOPE")
LN2 = Pair(*_constants("LN2"))
THIRD = Pair(*_constants("THIRD"))
HALF_PI = Pair(*_constants("HALF_PI"))
ERF_NEAR = _constants("ERF_NEAR")
ERF_FAR = _constants("ERF_FAR")
EXP = [1 / factorial(k) for k in reversed(range(3, 15))]
ATANH = [1 / (2 * k + 1) for k in reversed(range(2, 13))]
ATAN = [(-1) ** k / (2 * k + 1) for k in reversed(range(1, 22))]
SINE = [(-1) ** k / factorial(2 * k + 1) for k in reversed(range(1, 9))]
COSINE = [(-1) ** k / factorial(2 * k) for k in reversed(range(2, 10))]
with mpmath.workprec(1300):
    TWO_OVER_PI_DIGITS = [float(int(2 ** (48 * place + 1) / mpmath.pi) % 2**48) for place in range(1, 25)]

ONE = Pair(1.0)
SMALL = 2.0**-27


def _keeping_nan(function):
    return wraps(function)(lambda x: nan if math.isnan(x) else function(x))


def _fma(a, b, c):
    return float(fma64(a, b, c))


def _poly(x, coefficients):
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = _fma(total, x, coefficient)
    return total


def _scale(x, n):
    return copysign(round64(Fraction(x) * Fraction(2) ** n), x)


def _normal(high, low):
    total = high + low
    return Pair(total, low - (total - high))


def _add(a, b):
    h = a.high + b.high
    taken = h - a.high
    return _normal(h, ((a.high - (h - taken)) + (b.high - taken)) + (a.low + b.low))


def _multiply(a, b):
    h = a.high * b.high
    return _normal(h, _fma(a.high, b.low, _fma(a.low, b.high, _fma(a.high, b.high, -h))))


def _divide(a, b):
    h = a.high / b.high
    return _normal(h, (_fma(-h, b.high, a.high) + _fma(-h, b.low, a.low)) / b.high)


def _square_root(a):
    h = math.sqrt(a.high)
    return _normal(h, 0.0 if h == 0 else (_fma(-h, h, a.high) + a.low) / (h + h))


def _odd_series(t, coefficients):
    z = _multiply(t, t).high
    return _add(t, Pair(t.high * z * _poly(z, coefficients)))


def _exp_parts(x):
    if abs(x.high) > 750:
        x = Pair(copysign(750, x.high))
    n = round(x.high * LOG2_E)
    r = _fma(n, -LN2.high, x.high)
    head = _fma(r * 0.5, r, r)
    tail = _fma(r * r * r, _poly(r, EXP), _fma(r * 0.5, r, r - head))
    return n, _add(ONE, Pair(head, _fma(_fma(n, -LN2.low, x.low), head + tail + 1, tail)))


@_keeping_nan
def exp(x):
    n, m = _exp_parts(Pair(x))
    return _scale(m.high, n)


@_keeping_nan
def expm1(x):
    if abs(x) < SMALL:
        return copysign(_fma(x * 0.5, x, x), x)
    n, m = _exp_parts(Pair(max(x, -40.0)))
    return _scale(_add(m, Pair(_scale(-1, -n))).high, n)


@_keeping_nan
def sigmoid(x):
    n, m = _exp_parts(Pair(-min(x, 40.0)))
    return _scale(_divide(ONE, _add(m, Pair(_scale(1, -n)))).high, -n)


@_keeping_nan
def tanh(x):
    if abs(x) < SMALL:
        return x
    n, m = _exp_parts(Pair(2 * min(abs(x), 20.0)))
    return copysign(_divide(_add(m, Pair(_scale(-1, -n))), _add(m, Pair(_scale(1, -n)))).high, x)


def _half_sum(a, sign):
    n, m = _exp_parts(Pair(a))
    return _scale(_add(m, _divide(Pair(_scale(sign, -2 * min(n, 60))), m)).high, n - 1)


@_keeping_nan
def sinh(x):
    return x if abs(x) < SMALL else copysign(_half_sum(abs(x), -1), x)


@_keeping_nan
def cosh(x):
    return _half_sum(abs(x), 1)


def _split(x):
    m, k = math.frexp(x)
    return (k, m) if m >= SQRT_HALF else (k - 1, 2 * m)


def _log_pair(x, doublings=0):
    k, m = _split(x.high)
    f = _add(Pair(m - 1), Pair(_scale(x.low, -k)))
    s = _divide(f, _add(f, Pair(2.0)))
    z = _multiply(s, s)
    h = _add(s, _multiply(_multiply(s, z), _add(THIRD, Pair(z.high * _poly(z.high, ATANH)))))
    return _add(_multiply(Pair(float(k + doublings)), LN2), Pair(h.high * 2, h.low * 2))


@_keeping_nan
def log(x):
    if x < 0:
        return nan
    if x == 0:
        return -inf
    return x if x == inf else _log_pair(Pair(x)).high


@_keeping_nan
def log1p(x):
    if x < -1:
        return nan
    if x == -1:
        return -inf
    return x if abs(x) < 2.0**-54 or x == inf else _log_pair(_add(ONE, Pair(x))).high


@_keeping_nan
def softplus(x):
    return max(x, 0.0) + log1p(exp(-abs(x)))


def _area(a, offset):
    if a.high == inf:
        return inf
    if a.high > 2**30:
        return _log_pair(a, 1).high
    return _log_pair(_add(a, _square_root(_add(_multiply(a, a), Pair(offset))))).high


@_keeping_nan
def asinh(x):
    return x if abs(x) < SMALL else copysign(_area(Pair(abs(x)), 1.0), x)


@_keeping_nan
def acosh(x):
    return nan if x < 1 else _area(Pair(x), -1.0)


@_keeping_nan
def atanh(x):
    if abs(x) > 1:
        return nan
    if abs(x) == 1:
        return copysign(inf, x)
    if abs(x) < SMALL:
        return x
    return copysign(_log_pair(_divide(_add(ONE, Pair(abs(x))), _add(ONE, Pair(-abs(x))))).high * 0.5, x)


@_keeping_nan
def erf(x):
    a = min(abs(x), 6.0)
    if a < 1:
        return copysign(_fma(_poly(a * a, ERF_NEAR), a, a), x)
    return copysign(_fma(-exp(-(a * a)), _poly((a - 1) / (a + 3), ERF_FAR), 1), x)


def _modulo_four(x):
    return _fma(round(x * 0.25), -4, x)


def _reduce(x):
    if abs(x) < 2**30:
        n = round(x * TWO_OVER_PI)
        rest = _multiply(Pair(-float(n)), Pair(HALF_PI.low, HALF_PI_LOWEST))
        return n, _add(Pair(_fma(n, -HALF_PI.high, x)), rest)
    n, t = 0, Pair(0.0)
    for digit in TWO_OVER_PI_DIGITS:
        x = x * 2.0**-48
        p = x * digit
        t = _add(t, Pair(_modulo_four(p), _modulo_four(_fma(x, digit, -p))))
        n, t = n + round(t.high), Pair(t.high - round(t.high), t.low)
    return n, _multiply(t, HALF_PI)


def _sine_and_cosine(x):
    if not math.isfinite(x):
        return Pair(nan), Pair(nan)
    n, r = _reduce(x)
    z = _multiply(r, r)
    sine = _odd_series(r, SINE)
    cosine = _add(Pair(1.0, z.high * z.high * _poly(z.high, COSINE)), Pair(z.high * -0.5, z.low * -0.5))
    for _ in range(n % 4):
        sine, cosine = cosine, -sine
    return sine, cosine


def sin(x):
    return x if abs(x) < SMALL else _sine_and_cosine(x)[0].high


def cos(x):
    return _sine_and_cosine(x)[1].high


def tan(x):
    return x if abs(x) < SMALL else _divide(*_sine_and_cosine(x)).high


def _angle(y, x):
    if y.high < x.high * SLOPE:
        q, t = 0, _divide(y, x)
    elif x.high < y.high * SLOPE:
        q, t = 1, _divide(-x, y)
    else:
        q, t = 0.5, _divide(_add(y, -x), _add(y, x))
    return _add(Pair(q * HALF_PI.high, q * HALF_PI.low), _odd_series(t, ATAN))


def _arcsine(a):
    return _angle(Pair(a), _square_root(_add(ONE, _multiply(Pair(-a), Pair(a)))))


@_keeping_nan
def asin(x):
    return nan if abs(x) > 1 else copysign(_arcsine(abs(x)).high, x)


@_keeping_nan
def acos(x):
    if abs(x) > 1:
        return nan
    angle = _arcsine(abs(x))
    return _add(HALF_PI, angle if x < 0 else -angle).high


@_keeping_nan
def atan(x):
    return copysign(_angle(Pair(min(abs(x), 2.0**60)), ONE).high, x)


def _magnitude(a, y):
    if a in (0, inf):
        return exp(y * log(a))
    logarithm = _log_pair(Pair(a))
    z = y * logarithm.high
    n, m = _exp_parts(Pair(z, _fma(y, logarithm.low, _fma(y, logarithm.high, -z))))
    return _scale(m.high, n)


def power(x, y):
    if y == 2:
        return x * x
    if y == 3:
        return (x * x) * x
    if y == 0 or x == 1 or (x == -1 and math.isinf(y)):
        return 1.0
    if math.isnan(x) or math.isnan(y):
        return nan
    if -inf < x < 0 and math.isfinite(y) and not y.is_integer():
        return nan
    result = _magnitude(abs(x), y)
    return copysign(result, x) if math.isfinite(y) and y % 2 == 1 else result
