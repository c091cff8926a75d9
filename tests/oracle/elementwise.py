"""The elementwise formulas and the corners of docs/numerics.md, one element at a time."""

import math
import operator
from fractions import Fraction
from functools import reduce

import numpy as np

from tests.oracle import functions
from tests.oracle.functions import erf, expm1, sigmoid, softplus, tanh

F = np.float32


def each(function, *arrays, dtype=None):
    """`function` of each element of the broadcast arrays. The result has the first one's type unless told."""
    arrays = np.broadcast_arrays(*arrays)
    results = [function(*elements) for elements in zip(*(array.flat for array in arrays), strict=True)]
    return np.array(results, dtype or arrays[0].dtype).reshape(arrays[0].shape)


def wrap(number, dtype):
    limits = np.iinfo(dtype)
    return limits.dtype.type((number - limits.min) % 2**limits.bits + limits.min)


def maximum(a, b):
    if np.isnan(a) or np.isnan(b):
        return a + b
    return max(a, b, key=lambda value: (value, not np.signbit(value)))


def minimum(a, b):
    if np.isnan(a) or np.isnan(b):
        return a + b
    return min(a, b, key=lambda value: (value, not np.signbit(value)))


def clip(x, low=None, high=None):
    if low is not None and x < low:
        x = low
    return high if high is not None and x > high else x


def cast(x, dtype):
    if dtype == np.bool_:
        return x != 0
    if dtype.kind == "f":
        return x.astype(dtype)
    if x.dtype.kind != "f":
        return wrap(int(x), dtype)
    return 0 if np.isnan(x) else int(clip(float(x), np.iinfo(dtype).min, np.iinfo(dtype).max))


def arange(start, limit, delta):
    count = math.ceil((Fraction(limit.item()) - Fraction(start.item())) / Fraction(delta.item()))
    return np.array([start.dtype.type(i) * delta + start for i in range(count)], start.dtype)


def _divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    return wrap(math.trunc(Fraction(int(a), int(b))), a.dtype) if b else 0


def _modulo(a, b, fmod=0):
    if a.dtype.kind == "f":
        remainder = np.fmod(a, b)
        if fmod:
            return remainder
        return np.copysign(remainder, b) if remainder == 0 or (remainder < 0) == (b < 0) else remainder + b
    if b == 0:
        return 0
    quotient = (math.trunc if fmod else math.floor)(Fraction(int(a), int(b)))
    return int(a) - quotient * int(b)


def _shift(x, distance, direction):
    distance = int(distance) if 0 <= distance < 8 * x.itemsize else 8 * x.itemsize
    return wrap(int(x) << distance if direction == "LEFT" else int(x) >> distance, x.dtype)


def _power(base, exponent):
    if base.dtype.kind == "f":
        return functions.power(base, exponent.astype(base.dtype))
    if exponent >= 0:
        return wrap(pow(int(base), int(exponent), 2**64), base.dtype)
    return int(base) ** (int(exponent) % 2) if base == -1 else int(base == 1)


def _gelu(x, approximate="none"):
    if approximate == "tanh":
        return (x * 0.5) * (tanh((x + x * x * x * 0.044715) * 0.7978845608028654) + 1)
    return (x * 0.5) * (erf(x * 0.7071067811865476) + 1)


def _elu(x, alpha=1.0):
    return expm1(x) * alpha if x < 0 else x


def _hard_sigmoid(x, alpha=0.2, beta=0.5):
    return clip(x * alpha + beta, F(0), F(1))


def _shrink(x, bias=0.0, lambd=0.5):
    if x < -lambd:
        return x + bias
    return x - bias if x > lambd else 0


# NumPy rounds a Python number to the type of the other operand, as the page does with literals and attributes.
FORMULAS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Mod": _modulo,
    "BitShift": _shift,
    "Pow": _power,
    "Sqrt": np.sqrt,
    "Reciprocal": lambda x: 1 / x,
    "Neg": operator.neg,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Abs": abs,
    "Sign": lambda x: x if np.isnan(x) else int(x > 0) - int(x < 0),
    "Max": lambda *inputs: reduce(maximum, inputs),
    "Min": lambda *inputs: reduce(minimum, inputs),
    "Sum": lambda *inputs: reduce(operator.add, inputs),
    "Mean": lambda *inputs: reduce(operator.add, inputs) / len(inputs),
    "Exp": functions.exp,
    "Log": functions.log,
    "Tanh": tanh,
    "Erf": erf,
    "Sin": functions.sin,
    "Cos": functions.cos,
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Gelu": _gelu,
    "Swish": lambda x, alpha=1.0: x * sigmoid(x * alpha),
    "Mish": lambda x: x * tanh(softplus(x)),
    "Softsign": lambda x: x / (abs(x) + 1),
    "Relu": lambda x: 0 if x <= 0 else x,
    "LeakyRelu": lambda x, alpha=0.01: x * alpha if x < 0 else x,
    "PRelu": lambda x, slope: x * slope if x < 0 else x,
    "ThresholdedRelu": lambda x, alpha=1.0: x if x > alpha else 0,
    "Shrink": _shrink,
    "Elu": _elu,
    "Selu": lambda x, alpha=1.67326319217681884765625, gamma=1.05070102214813232421875: _elu(x, alpha) * gamma,
    "Celu": lambda x, alpha=1.0: expm1(x / alpha) * alpha if x < 0 else x,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5),
}

COMPARISONS = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
