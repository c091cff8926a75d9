"""Products, recurrent cells, Fourier transforms and quantisation."""

import numpy as np

from tests.golden.builder import element_type
from tests.golden.values import corners, floats


def products(b):
    for dtype in np.float32, np.float64:
        x, matrix = b.normal_feed(7, 530, dtype=dtype), b.normal(530, 3, dtype=dtype)
        weight, fed = b.weight(matrix), b.feed(matrix)
        for right in weight, fed:  # Products summed in blocks of 256, then in one block.
            b.node("MatMul", x, right)
            b.node("Gemm", x, right, b.normal_weight(3, dtype=dtype), alpha=0.3, beta=1.7)
            b.node("Einsum", x, right, equation="ik,kj->ji")
        b.node("Gemm", weight, x, transA=1, transB=1)
        b.node("MatMul", b.feed(corners(dtype)[:, None]), b.feed(corners(dtype)[None]))
        small = np.sqrt(np.finfo(dtype).smallest_normal) / 8
        b.node("MatMul", b.feed(b.normal(3, 9, dtype=dtype) * small), b.feed(b.normal(9, 3, dtype=dtype) * small))
        b.node("Det", b.normal_feed(3, 4, 4, dtype=dtype))
    b.node("Gelu", b.inner("Add", b.inner("MatMul", b.normal_feed(2, 33, 20), b.normal(20, 70)), b.normal(70)))
    b.node("Einsum", b.normal_feed(3, 3, 5, 2), b.normal(5, 4), b.normal_feed(4, 3), equation="iijs,jk,kl->il")
    b.node("MatMul", b.feed(b.integers(np.int32, 3, 20)), b.integers(np.int32, 20, 5))
    image = b.normal_feed(2, 32, 5, 5)
    b.node("Conv", image, b.normal(3, 32, 3, 3), b.normal(3), pads=[1, 0, 1, 2])
    b.node("Conv", image, b.normal_feed(2, 32, 3, 3), strides=[2, 1])
    b.node("Conv", image, b.normal(32, 1, 3, 3), b.normal(32), group=32, auto_pad="SAME_UPPER")
    b.node("Conv", image, b.normal(4, 16, 2, 2), group=2, dilations=[2, 2])
    b.node("ConvTranspose", image, b.normal(32, 2, 3, 3), b.normal(2), strides=[2, 2], pads=[1, 0, 0, 1])
    b.node("Col2Im", b.normal_feed(1, 8, 9), [4, 4], [2, 2])
    offsets, mask = b.normal_feed(2, 8, 4, 4), b.normal_feed(2, 4, 4, 4)
    b.node("DeformConv", image, b.normal(2, 32, 2, 2), offsets, b.normal(2), mask)
    _recurrent_cells(b)
    _transforms(b)


def _recurrent_cells(b):
    x, lengths = b.normal_feed(4, 2, 5), b.feed([4, 2], np.int32)

    def inputs(gates):
        return x, b.normal(2, 3 * gates, 5), b.normal(2, 3 * gates, 3), b.normal(2, 6 * gates), lengths, state

    state, options = b.normal_feed(2, 2, 3), {"hidden_size": 3, "direction": "bidirectional", "outputs": 2}
    b.node("RNN", *inputs(1), **options)
    b.node(
        "RNN",
        *inputs(1),
        activations=["Affine", "ScaledTanh"],
        activation_alpha=[0.3, 1.1],
        activation_beta=[0.2, 0.7],
        **options,
    )
    for flag in 0, 1:
        b.node("GRU", *inputs(3), linear_before_reset=flag, **options)
        b.node("LSTM", *inputs(4), state, b.normal(2, 9), input_forget=flag, clip=2.5, **options | {"outputs": 3})


def _transforms(b):
    signal = b.normal_feed(2, 30, 1)
    b.node("DFT", signal, onesided=1)
    b.node("DFT", b.normal_feed(2, 12, 2, dtype=np.float64), inverse=1)
    b.node("STFT", signal, 5, b.normal(12))
    b.node("MelWeightMatrix", b.feed(8), 64, 8000, np.float32(20), np.float32(3800))


def quantisation(b):
    x = b.feed(floats(b.random, np.float32))
    for zero_point in np.uint8(131), np.int8(-3):
        b.node(
            "DequantizeLinear", b.node("QuantizeLinear", x, np.float32(0.1), zero_point), np.float32(0.1), zero_point
        )
    matrix, scales = b.normal_feed(4, 20), np.abs(b.normal(4, 4)) / 20
    blocks = {"axis": 1, "block_size": 5}
    b.node("DequantizeLinear", b.node("QuantizeLinear", matrix, scales, **blocks), scales, **blocks)
    b.node("DynamicQuantizeLinear", matrix, outputs=3)
    rows = b.feed(b.normal(5, 20) * np.float32([[1], [30], [1e-3], [0], [1e-39]]))
    weights, filters = b.integers(np.int8, 20, 6), b.integers(np.int8, 3, 2, 3, 3)
    # These take a scale for each row, and for each sample.
    for op_type, source, weight in (
        ("MatMulInteger", rows, weights),
        ("ConvInteger", b.normal_feed(2, 2, 5, 5), filters),
    ):
        codes, scale, zero_point = b.inner("DynamicQuantizeLinear", source, outputs=3)
        sums = b.inner("Cast", b.inner(op_type, codes, weight, zero_point), to=element_type(np.float32))
        b.node("Mul", sums, b.inner("Mul", scale, np.float32(0.013)))
    codes, image = b.feed(b.integers(np.uint8, 4, 20)), b.feed(b.integers(np.uint8, 2, 2, 5, 5))
    b.node("MatMulInteger", codes, weights, np.uint8(120), np.int8(2))
    b.node("ConvInteger", image, filters, np.uint8(120), np.int8(2), pads=[1, 1, 1, 1])
    of_input, of_weight = (np.float32(0.02), np.uint8(120)), (np.float32(0.013), np.int8(2))
    of_output = np.float32(0.11), np.uint8(128)
    b.node("QLinearMatMul", codes, *of_input, weights, *of_weight, *of_output)
    b.node("QLinearConv", image, *of_input, filters, *of_weight, *of_output, np.int32([900, -4000, 7]))


def qdq(b):
    def dequantised(steps, scale, zero_point, **attributes):
        return b.inner("DequantizeLinear", steps, np.float32(scale), zero_point, **attributes)

    def weight(*shape):
        return dequantised(
            b.integers(np.int8, *shape), np.abs(b.normal(shape[0])), b.integers(np.int8, shape[0]), axis=0
        )

    rows, image = (dequantised(b.feed(b.integers(np.uint8, *s)), 0.03, np.uint8(120)) for s in ((3, 301), (2, 5, 4, 4)))
    b.node("Gemm", rows, weight(7, 301), b.normal(7), transB=1)
    b.node("Conv", image, weight(6, 5, 3, 3), b.normal(6), pads=[1, 1, 1, 1])
