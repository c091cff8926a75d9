"""Cases that reach every kernel entry point with few compilations, for targets that compile slowly."""

import numpy as np

from tests.golden.builder import element_type, subgraph
from tests.golden.values import corners, floats, hard_sums


def arithmetic_kernels(b):
    x = b.normal_feed(7, 300)
    b.node("Relu", b.inner("MatMul", x, b.normal_weight(300, 19)))
    b.node("MatMul", x, b.normal_feed(300, 5))
    b.node("Softmax", x)
    b.node("LayerNormalization", x, b.normal_weight(300), b.normal_weight(300))
    b.node("ReduceSum", b.feed(hard_sums(np.float32)), [1])
    b.node("ReduceSum", b.feed(hard_sums(np.float32).T), [0])
    b.node("CumSum", x, 1)
    b.node("ScatterElements", x, b.feed([[0, 1], [0, 1], [0, 6]]), b.normal_feed(3, 2), reduction="add")


def other_kernels(b):
    edge = corners(np.float32)
    left, right, x = b.feed(edge[:, None]), b.feed(edge), b.feed(floats(b.random, np.float32))
    b.each("Add Mul Div Max", left, right)
    b.node("Mod", left, right, fmod=1)
    b.each("Exp Sqrt Round", x)
    b.node("Clip", x, np.float32(-0.0), np.float32(2))
    for dtype in np.int32, np.float16:
        b.node("Cast", x, to=element_type(dtype))
    image = b.normal_feed(1, 2, 6, 6)
    b.node("MaxPool", image, kernel_shape=[2, 2])
    b.node("Det", image)
    b.node("RoiAlign", image, b.feed([[0.3, 1.2, 4.1, 5]], np.float32), b.feed([0]), output_height=2, output_width=2)
    b.node("MaxRoiPool", image, b.feed([[0, 0.3, 1.2, 4.1, 5]], np.float32), pooled_shape=[2, 2])
    b.node("Gather", x, b.feed([5, -1, 0]))
    b.node("ScatterND", x, b.feed([[3], [7], [3]]), b.normal_feed(3))
    b.node("TopK", x, [40], outputs=2)
    b.node("NonMaxSuppression", b.normal_feed(1, 12, 4), b.normal_feed(1, 2, 12), [6], np.float32([0.2]))


def fused_kernels(b):
    keys, values = b.normal_feed(70, 20), b.normal_feed(70, 5)
    scores = b.inner("MatMul", b.normal_feed(50, 20), b.inner("Transpose", keys))
    b.node("MatMul", b.inner("Softmax", scores), values)

    x = b.normal_feed(3, 37)
    deviation = b.inner("Sub", x, b.inner("ReduceMean", x, [-1]))
    variance = b.inner("ReduceMean", b.inner("Mul", deviation, deviation), [-1])
    b.node("Div", deviation, b.inner("Sqrt", b.inner("Add", variance, np.float32(1e-5))))

    b.node("MatMul", x, b.weight(b.integers(np.int8, 37, 19), np.float32))  # Stored at half width.
    steps, scale, zero_point = b.inner("DynamicQuantizeLinear", x, outputs=3)
    sums = b.inner("MatMulInteger", steps, b.integers(np.int8, 37, 19), zero_point)
    b.node("Mul", b.inner("Cast", sums, to=element_type(np.float32)), scale)
    b.node("DynamicQuantizeLinear", b.normal_feed(3, 37), outputs=3)


def moving_kernels(b):
    pixels = b.feed(b.integers(np.uint8, 1, 9, 19, 3))
    b.node("Resize", pixels, "", "", [1, 13, 7, 3], mode="linear")
    b.node("Transpose", pixels, perm=[0, 3, 1, 2])
    b.node("Pad", pixels, [0, 2, 1, 0, 0, 0, 3, 0], mode="reflect")


def row_kernels(b):
    x = b.normal_feed(3, 40)
    b.node("LogSoftmax", x)
    b.node("Multinomial", x, sample_size=5)


def short_rows(b):
    b.node("ReduceSum", b.normal_feed(21, 40), [1])


def window_kernels(b):
    b.node("MaxPool", b.feed(b.random.choice(corners(np.float32), (1, 1, 4, 40))), kernel_shape=[2, 2])
    b.node("MaxPool", b.normal_feed(1, 20, 2, 2), kernel_shape=[2, 2])
    b.node("Conv", b.normal_feed(1, 1, 400), b.normal_weight(1, 1, 300), strides=[2])
    b.node("ConvTranspose", b.normal_feed(1, 3, 40), b.normal_weight(3, 1, 5), strides=[2])
    b.node("ConvTranspose", b.normal_feed(1, 5, 9), b.normal_weight(5, 17, 4), strides=[2])


def size_programs(b):
    """A count from floats, a loop that reads its sizes from memory, and a step that is large enough to share out."""
    b.node("Range", b.feed(0.5, np.float32), b.feed(9.25, np.float32), b.feed(0.75, np.float32))
    x, ends = b.normal_feed(9), b.feed([3, 1, 4, 1, 5, 9], np.int32)
    body = subgraph(f"""body (int64 i, bool go, float[] old) => (bool more, float[] new) <int32[1] zero = {{0}},
        int64[1] axes = {{0}}> {{ more = Identity(go)  at = Unsqueeze(i, axes)  end = Gather({ends}, at)
        part = Slice({x}, zero, end)  new = Concat<axis = 0>(old, part) }}""")
    b.node("Loop", b.feed(6), True, x, body=body)
    b.node("Add", b.normal_feed(100, 1), b.normal_feed(100))
