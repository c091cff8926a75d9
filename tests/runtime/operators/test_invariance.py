"""A sample's output does not depend on its row, its batch mates or the number of threads."""

from functools import partial

import numpy as np
import pytest

import atc_det
from tests.oracle.sums import REDUCTIONS
from tests.runtime.operators.inputs import normal, scattered, spiked, whole
from tests.support import assert_same_bytes, compile_model, one_node, open_session, rows

BATCHES = [2, 3, 5, 6, 7, 16, 17, 33, 64, 67]
weight = partial(normal, np.random.default_rng(0))
IMAGE, WINDOW = (18, 9, 11), {"kernel_shape": [3, 3], "pads": [1, 0, 1, 2], "strides": [1, 2]}
ACTIVATIONS = "Exp Log Tanh Erf Sin Cos Sigmoid Softplus Gelu Swish Mish Softsign Relu Elu Selu Celu HardSwish"

# An operator, its inputs and its attributes. A tuple is the shape of one sample of an input; an array is a weight.
CASES = {
    "MatMul": ("MatMul", [(1100,), weight((1100, 300))], {}),
    "MatMul of rows": ("MatMul", [(5, 300), weight((300, 70))], {}),
    "MatMul with a vector": ("MatMul", [(1100,), weight(1100)], {}),
    "MatMul with the weight first": ("MatMul", [weight((19, 300)), (300, 5)], {}),
    "MatMul of two inputs": ("MatMul", [(2, 7, 300), (2, 300, 17)], {}),
    "Gemm": ("Gemm", [(1100,), weight((300, 1100)), weight(300)], {"transB": 1, "alpha": 0.3}),
    "Einsum": ("Einsum", [(7, 300), (9, 300), weight((9, 3))], {"equation": "bik,bjk,jl->bil"}),
    "Conv": ("Conv", [(33, 9, 7), weight((20, 33, 3, 3)), weight(20)], WINDOW),
    "Conv in groups": ("Conv", [IMAGE, weight((10, 9, 3, 3))], {"group": 2}),
    "Conv, depthwise": ("Conv", [IMAGE, weight((18, 1, 3, 3))], {"group": 18, **WINDOW}),
    **{
        f"{name} over {axes}": (name, [(35, 3, 19), np.int64(axes)], {})
        for name in REDUCTIONS
        for axes in ([1], [3], [1, 3], [1, 2, 3])
    },
    **{
        f"{name} over {axis}": (name, [(35, 67)], {"axis": axis})
        for name in ["ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"]
        for axis in (1, 2)
    },
    "LayerNormalization": ("LayerNormalization", [(3, 1100), weight(1100), weight(1100)], {"outputs": 3}),
    "RMSNormalization": ("RMSNormalization", [(3, 1100), weight(1100)], {}),
    "InstanceNormalization": ("InstanceNormalization", [IMAGE, *weight((2, 18))], {}),
    "GroupNormalization": ("GroupNormalization", [IMAGE, *weight((2, 18))], {"num_groups": 3}),
    "BatchNormalization": ("BatchNormalization", [IMAGE, *abs(weight((4, 18)))], {}),
    "MeanVarianceNormalization": ("MeanVarianceNormalization", [IMAGE], {"axes": [2, 3]}),
    "LRN": ("LRN", [IMAGE], {"size": 5}),
    **{name: (name, [IMAGE], WINDOW) for name in ["MaxPool", "AveragePool", "LpPool"]},
    **{name: (name, [IMAGE], {}) for name in ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"]},
    **{name: (name, [(1001,)], {}) for name in ACTIVATIONS.split()},
    "ConvTranspose": ("ConvTranspose", [IMAGE, weight((18, 3, 3, 3))], {"group": 2, **WINDOW}),
    "Col2Im": ("Col2Im", [(18, 63), np.int64([9, 11]), np.int64([3, 3])], {}),
    "DeformConv": ("DeformConv", [(4, 5, 6), weight((3, 4, 2, 2)), (8, 4, 5)], {}),
    "Det": ("Det", [(3, 7, 7)], {}),
    **{
        name: (name, [(4, 300), weight((1, rows, 300)) / 16, weight((1, rows, 19))], {"hidden_size": 19, "layout": 1})
        for name, rows in [("RNN", 19), ("GRU", 57), ("LSTM", 76)]
    },
    "TensorScatter": ("TensorScatter", [(9, 67), (4, 67)], {}),
    "TopK": ("TopK", [(5, 67), np.int64([9])], {"outputs": 2}),
    "CumSum": ("CumSum", [(35, 19), np.int64(1)], {}),
    "Resize": ("Resize", [IMAGE, np.float32([]), np.float32([1, 1, 1.7, 0.6])], {"mode": "cubic", "antialias": 1}),
    "GridSample": ("GridSample", [IMAGE, (5, 7, 2)], {}),
    "DFT": ("DFT", [(3, 35, 2)], {}),
    "STFT": ("STFT", [(99, 1), np.int64(5), weight(16)], {}),
    "QuantizeLinear": ("QuantizeLinear", [IMAGE, abs(weight(18)) / 50], {}),
}


def batch_of(name, size, fill, random):
    op_type, inputs, attributes = CASES[name]
    arrays = [fill(random, (size, *x)) if isinstance(x, tuple) else x for x in inputs]
    weights = [index for index, x in enumerate(inputs) if not isinstance(x, tuple)]
    return one_node(op_type, arrays, weights, opset=24, **attributes)


def telling(name):
    """Values whose results are finite and not all alike, so that equal bytes mean something."""
    if name.startswith(("ReduceProd", "ReduceLogSum")) or name == "Log":
        return lambda random, shape: 1 + normal(random, shape) / 16
    return normal


@pytest.mark.parametrize("name", CASES)
def test_a_sample_is_the_same_alone_and_in_any_row(name):
    random = np.random.default_rng(0)
    model, samples = batch_of(name, max(BATCHES), telling(name), random)
    session = open_session(model)
    each_alone = (session.run(None, rows(samples, [row])) for row in range(max(BATCHES)))
    alone = [np.concatenate(outputs) for outputs in zip(*each_alone, strict=True)]
    assert np.isfinite(alone[0]).all()
    for size in BATCHES:
        chosen = random.permutation(max(BATCHES))[:size]
        assert_same_bytes(session.run(None, rows(samples, chosen)), [y[chosen] for y in alone])
    # Extreme values in the other rows force the slow paths on the sample's SIMD lanes too.
    for fill in scattered, spiked:
        _, mates = batch_of(name, 17, fill, random)
        row = random.integers(17)
        for input_name, x in mates.items():
            x[row] = samples[input_name][0]
        assert_same_bytes([y[row] for y in session.run(None, mates)], [y[0] for y in alone])


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_the_number_of_threads_changes_nothing(name, level, tmp_path):
    model, feeds = batch_of(name, 150, telling(name), np.random.default_rng(0))
    assert_same_on_any_threads(compile_model(model, tmp_path, level), feeds)


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize(("shape", "axes"), [((300_001,), [0]), ((100_001, 3), [0]), ((2, 150_001), [1])])
def test_the_number_of_threads_does_not_change_a_few_long_sums(shape, axes, level, tmp_path):
    model, feeds = one_node("ReduceSum", [normal(np.random.default_rng(0), shape), np.int64(axes)], [1])
    assert_same_on_any_threads(compile_model(model, tmp_path, level), feeds)


def assert_same_on_any_threads(artifact, feeds):
    first, *others = (atc_det.InferenceSession(artifact, threads).run(None, feeds) for threads in (1, 2, 8))
    assert_same_bytes(others, [first] * 2)


def _bytes(random, shape):
    return whole(random, shape, np.uint8)


def _places(random, shape):
    return random.integers(-5, 5, shape)


def _doubles(random, shape):
    return random.standard_normal(shape)


def _halves(random, shape):
    return normal(random, shape).astype(np.float16)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("ScatterElements", [(normal, 5, 67), (_places, 40, 67), (normal, 40, 67)], {"axis": 1, "reduction": "add"}),
        ("ScatterElements", [(normal, 5, 67), (_places, 40, 67), (normal, 40, 67)], {"axis": 1}),
        ("MatMulInteger", [(_bytes, 7, 300), (_bytes, 300, 17)], {}),
        ("MatMul", [(_doubles, 7, 300), (_doubles, 300, 17)], {}),
        ("Softmax", [(_doubles, 7, 300)], {}),
        ("Softmax", [(_halves, 7, 300)], {}),
    ],
)
def test_other_types_are_the_same_alone_and_on_any_threads(op_type, inputs, attributes, tmp_path):
    random = np.random.default_rng(0)
    model, feeds = one_node(op_type, [fill(random, (67, *shape)) for fill, *shape in inputs], **attributes)
    artifact = compile_model(model, tmp_path)
    assert_same_on_any_threads(artifact, feeds)
    session = atc_det.InferenceSession(artifact, 2)
    alone = [session.run(None, rows(feeds, [row]))[0] for row in range(67)]
    assert_same_bytes(session.run(None, feeds), [np.concatenate(alone)])
