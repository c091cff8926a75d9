"""Indexing, scatters and shapes."""

import numpy as np
from onnx import numpy_helper

from tests.golden.values import corners, hard_sums


def movement(b):
    x, edge = b.normal_feed(4, 6), b.feed(corners(np.float32))
    indices, rows = b.feed(b.random.integers(-4, 4, (9, 6))), b.feed([[1], [3], [1], [-3]])
    updates, slices = b.normal_feed(9, 6), b.normal_feed(4, 6)
    for reduction in "none", "add", "mean", "mul", "max", "min":
        b.node("ScatterElements", x, indices, updates, reduction=reduction)
        b.node("ScatterND", x, rows, slices, reduction=reduction)
    for dtype in np.float32, np.float64:
        terms = hard_sums(dtype).T
        b.node("ScatterND", b.feed(terms[:1]), b.feed(np.zeros((39, 1), np.int64)), b.feed(terms[1:]), reduction="add")
    b.node("TensorScatter", b.normal_feed(2, 5, 3), b.normal_feed(2, 2, 3), b.feed([1, 3]))
    b.each("Gather GatherElements", x, indices)
    b.node("GatherND", x, rows)
    b.node("ReverseSequence", x, b.feed([1, 2, 3, 4, 2, 3]))
    b.node("Concat", x, updates, axis=0)
    b.node("Tile", edge, [2])
    for mode in "constant", "reflect", "edge", "wrap":
        b.node("Pad", x, [1, 2, 2, 0], mode=mode)
    b.node("ConstantOfShape", b.node("Shape", x), value=numpy_helper.from_array(np.float32([1e-40])))
    b.each("Trilu EyeLike Size Identity Flatten Transpose", x)
    b.node("OneHot", indices, 4, np.float32([-0.0, 1e-40]))
    b.node("NonZero", edge)
    b.node("Compress", x, b.feed([True, False, True, True]), axis=0)
    for is_sorted in 0, 1:
        b.node("Unique", edge, sorted=is_sorted, outputs=4)
    b.node("Squeeze", b.node("Unsqueeze", x, [1]), [1])
    b.node("Expand", x, [2, 4, 6])
    b.node("Slice", x, [5], [0], [1], [-2])
    b.node("Split", x, axis=1, num_outputs=2, outputs=2)
    b.node("SpaceToDepth", b.node("DepthToSpace", b.node("Reshape", x, [1, 4, 2, 3]), blocksize=2), blocksize=2)


def opset9(b):
    b.opset = 9
    x = b.normal_feed(1, 2, 3, 4)
    b.node("Scatter", b.normal_feed(3, 2), b.feed([[1, 0], [1, 2]]), b.normal_feed(2, 2))
    for mode in "nearest", "linear":
        b.node("Upsample", x, np.float32([1, 1, 1.7, 2]), mode=mode)
    b.node("Clip", x, min=1e-40, max=0.7)
    b.node("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 1], value=1e-40)
