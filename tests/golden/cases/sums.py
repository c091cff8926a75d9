"""Reductions, softmax and the norms."""

import numpy as np

from tests.golden.values import hard_sums

REDUCTIONS = "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceSumSquare ReduceL2"


def reductions(b):
    for dtype in np.float32, np.float64:
        rows = np.concatenate([hard_sums(dtype), b.normal(5, 40, dtype=dtype)])
        for x, axis in (b.feed(rows), 1), (b.feed(rows.T), 0):
            b.each(f"{REDUCTIONS} ReduceLogSum ReduceLogSumExp", x, [axis])
            b.each("CumSum CumProd", x, axis, exclusive=axis, reverse=axis)
            b.each("ArgMax ArgMin", x, axis=axis, select_last_index=axis)
            b.node("TopK", x, [5], axis=axis, largest=axis, outputs=2)
    b.each("ReduceSum ReduceMean", b.normal_feed(2500))
    b.each("ReduceSum ReduceMax ReduceProd", b.normal_feed(0, 3), [0])
    b.each("ReduceSum ReduceMean ReduceL2", b.feed(b.integers(np.int32, 5, 4)), [0])


def norms(b):
    for dtype in np.float32, np.float64:
        rows = b.feed(np.concatenate([hard_sums(dtype), 9 * b.normal(5, 40, dtype=dtype)]))
        scale, bias = (b.normal_weight(40, dtype=dtype) for _ in range(2))
        b.each("Softmax LogSoftmax Hardmax LpNormalization", rows)
        b.node("LayerNormalization", rows, scale, bias)
        b.node("LayerNormalization", rows, scale, bias, epsilon=1e-3, outputs=3)
        b.node("RMSNormalization", rows, scale)
        x = b.normal_feed(2, 6, 3, 5, dtype=dtype)
        scale, bias, mean = (b.normal_weight(6, dtype=dtype) for _ in range(3))
        variance = np.abs(b.normal(6, dtype=dtype))
        b.each("Softmax LogSoftmax Hardmax", x, axis=1)
        b.node("InstanceNormalization", x, scale, bias)
        b.node("GroupNormalization", x, scale, bias, num_groups=2)
        b.node("BatchNormalization", x, scale, bias, mean, variance)
        b.node("BatchNormalization", x, scale, bias, mean, variance, training_mode=1, outputs=3)
        b.node("MeanVarianceNormalization", x)
        b.node("LpNormalization", x, axis=1, p=1)
        b.node("LRN", x, size=3, alpha=0.3)
