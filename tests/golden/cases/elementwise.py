"""Elementwise operators and casts."""

import ml_dtypes
import numpy as np

from tests.golden.builder import element_type
from tests.golden.values import corners, floats, whole_corners

UNARY = """Neg Abs Sign Sqrt Floor Ceil Round Reciprocal Exp Expm1 Log Log1p Tanh Erf Sin Cos Tan Asin Acos Atan Sinh
Cosh Asinh Acosh Atanh Relu Sigmoid Softplus Gelu Swish Mish LeakyRelu ThresholdedRelu Elu Selu Celu HardSigmoid
HardSwish Softsign IsNaN IsInf"""
COMPARISONS = "Equal Less LessOrEqual Greater GreaterOrEqual"


def _floats(b, dtype):
    values, edge = floats(b.random, dtype), corners(dtype)
    x, y = b.feed(values), b.feed(b.random.permutation(values))
    b.each(UNARY, x)
    b.node("Gelu", x, approximate="tanh")
    b.each("Swish LeakyRelu ThresholdedRelu Elu Selu Celu HardSigmoid", x, alpha=0.7)
    b.node("Shrink", x, bias=0.3, lambd=0.6)
    for pair in (x, y), (b.feed(edge[:, None]), b.feed(edge)):
        b.each(f"Add Sub Mul Div Pow Max Min Mod PRelu {COMPARISONS}", *pair)
        b.node("Mod", *pair, fmod=1)
    b.node("Pow", b.inner("Abs", x), b.normal_feed(len(values), dtype=dtype))
    b.each("Sum Mean", x, y, x)
    b.node("Clip", x, dtype(-0.0), dtype(1.5))
    b.node("Where", b.inner("Less", x, y), x, y)
    b.node("BitCast", b.inner("Div", x, x), to=element_type(f"i{values.itemsize}"))
    b.node("Add", b.inner("Mul", x, y), x)  # Fused, and still rounded twice.
    b.node("Range", b.feed(0.1, dtype), b.feed(7, dtype), b.feed(0.3, dtype))
    b.each("Div Mul Add", edge[:, None], edge)  # Folded by the compiler.
    b.each("Exp Sqrt", values)


def float32(b):
    _floats(b, np.float32)


def float64(b):
    _floats(b, np.float64)


def integers(b):
    for dtype in np.int32, np.int64, np.uint8:
        edge = whole_corners(dtype)
        left, right = b.feed(edge[:, None]), b.feed(edge)
        b.each("Add Sub Mul Div Mod Max Min Less Equal", left, right)
        b.node("Mod", left, right, fmod=1)
        if dtype is np.uint8:
            b.each("BitwiseAnd BitwiseOr BitwiseXor", left, right)
            b.node("BitwiseNot", right)
        else:
            b.node("Pow", left, right)
            b.node("Pow", left, b.feed([0.5, -1, 2.5, np.nan], np.float32))
            b.each("Neg Abs Sign", right)
        if dtype is not np.int64:
            for direction in "LEFT", "RIGHT":
                b.node("BitShift", left, right, direction=direction)
    truths = b.feed([False, True])
    b.each("And Or Xor", b.feed([[False], [True]]), truths)
    b.node("Not", truths)


def casts(b):
    halves = np.float16, ml_dtypes.bfloat16
    near_ends = [
        sign * 2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1) for step in (-1, 0)
    ]
    near_ties = [
        tie + step for tie in (1 + 2.0**-8, 1 + 2.0**-11, 2.0**-25, 65520) for step in (0, 2.0**-36, -(2.0**-36))
    ]
    for source, targets in {
        np.float32: (
            np.float64,
            np.int8,
            np.uint8,
            np.int16,
            np.uint16,
            np.int32,
            np.uint32,
            np.int64,
            np.uint64,
            bool,
        ),
        np.float64: (np.float32, np.int8, np.int32, np.int64, np.uint64),
    }.items():
        x = b.feed(np.concatenate([floats(b.random, source), np.array([*near_ends, *near_ties, 1e-40], source)]))
        for target in *targets, *halves:
            b.node("Cast", x, to=element_type(target))
    for source in np.int32, np.int64, np.uint64:
        # Rounding through float64 would land these on a tie.
        twice_rounded = np.array([2**60 + 2**36 + 1, 2**62 + 2**38 + 1, 2**24 + 1]).astype(source)
        x = b.feed(np.concatenate([whole_corners(source), twice_rounded, b.integers(source, 40)]))
        for target in np.float32, np.float64, np.int8, np.float16:
            b.node("Cast", x, to=element_type(target))
    for half in halves:
        x, edge = b.feed(floats(b.random, half)), corners(half)
        b.node("Cast", x, to=element_type(np.float32))
        b.each("Exp Sqrt Neg", x)
        b.node("Tanh", b.inner("Mul", x, x))
        b.each("Add Div", b.feed(edge[:, None]), b.feed(edge))
        matrix = b.normal_feed(3, 300, dtype=half)
        b.node("MatMul", matrix, b.normal_weight(300, 4, dtype=half))
        b.each("Softmax ReduceSum Transpose", matrix)
