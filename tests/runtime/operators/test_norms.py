from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.runtime.operators.checks import Node, assert_follows_oracle, assert_others_are_close_to_oracle
from tests.runtime.operators.inputs import all_fills, axes_of, axis_of, flags, generators, layouts, normal, shapes
from tests.support import assert_same_bytes

epsilons = st.sampled_from([None, 0.3])


def softmaxes(op_type, draw, x, parameter):
    opset = draw(st.sampled_from([11, 22]))
    axis = draw(axis_of(x.shape) | st.none() if x.ndim > 1 else axis_of(x.shape))
    return Node(op_type, x, axis=axis, opset=opset, layout=draw(layouts))


def layer_norms(draw, x, parameter):
    axis = draw(axis_of(x.shape))
    parameters = [parameter(x.shape[axis:]) for _ in range(1 + draw(flags))]
    options = {"axis": axis, "epsilon": draw(epsilons), "outputs": draw(st.integers(1, 3))}
    return Node("LayerNormalization", x, *parameters, layout=draw(layouts), **options)


def rms_norms(draw, x, parameter):
    axis = draw(axis_of(x.shape))
    options = {"axis": axis, "epsilon": draw(epsilons), "opset": 23}
    return Node("RMSNormalization", x, parameter(x.shape[axis:]), layout=draw(layouts), **options)


def channel_norms(op_type, draw, x, parameter):
    channels, options = x.shape[1], {"epsilon": draw(epsilons), "weights": draw(st.sampled_from([(), (1, 2, 3, 4)]))}
    parameters = [parameter(channels), parameter(channels)]
    if op_type == "BatchNormalization":
        parameters += parameter(channels), abs(parameter(channels))
    if op_type == "GroupNormalization":
        options["num_groups"] = draw(st.sampled_from([n for n in range(1, channels + 1) if channels % n == 0]))
    return Node(op_type, x, *parameters, layout=draw(layouts), **options)


def mean_variance_norms(draw, x, parameter):
    axes = sorted(axis % x.ndim for axis in draw(axes_of(x.shape)))
    return Node("MeanVarianceNormalization", x, axes=draw(st.sampled_from([axes, None])), layout=draw(layouts))


def lp_norms(draw, x, parameter):
    return Node("LpNormalization", x, axis=draw(axis_of(x.shape)), p=draw(st.integers(1, 2)), layout=draw(layouts))


def local_norms(draw, x, parameter):
    options = draw(st.sampled_from([{}, {"alpha": 0.7, "beta": 0.6, "bias": 1.3}]))
    return Node("LRN", x, size=draw(st.sampled_from([1, 3, 5])), layout=draw(layouts), **options)


# How to draw each operator's node, and the lowest and highest ranks of its input.
LEVEL_PREFIXES = {
    **{name: (partial(softmaxes, name), 1, 3) for name in ["Softmax", "LogSoftmax", "Hardmax"]},
    **{name: (partial(channel_norms, f"{name}Normalization"), 3, 4) for name in ["Instance", "Group", "Batch"]},
    "Layer": (layer_norms, 1, 3),
    "RMS": (rms_norms, 1, 3),
    "MeanVariance": (mean_variance_norms, 4, 4),
    "Lp": (lp_norms, 1, 3),
    "LRN": (local_norms, 4, 4),
}


def draw_node(draw, family, fill, smallest=1):
    build, *ranks = LEVEL_PREFIXES[family]
    random = draw(generators)
    return build(draw, fill(random, draw(shapes(*ranks, smallest=smallest))), partial(normal, random))


@pytest.mark.parametrize("family", LEVEL_PREFIXES)
@given(data=st.data(), fill=all_fills)
def test_norms_follow_the_oracle(family, data, fill):
    assert_follows_oracle(draw_node(data.draw, family, fill))


def ramp(random, shape):
    """Neighbours are never close, since a small variance magnifies every rounding error."""
    positions = np.indices(shape).sum(axis=0)
    return np.float32(positions % 3 - 1 + random.uniform(-0.2, 0.2, shape))


@pytest.mark.parametrize("family", LEVEL_PREFIXES)
@settings(max_examples=10)
@given(data=st.data())
def test_onnx_runtime_and_level_1_are_close(family, data):
    node = draw_node(data.draw, family, ramp, smallest=2)
    assume(node.layout != "expanded")  # Its rows have no variance.
    assert_others_are_close_to_oracle(node)


@pytest.mark.parametrize("layout", ["dense", "transposed"])
@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization"])
def test_rows_longer_than_a_chunk(op_type, layout):
    random = np.random.default_rng(0)
    scale = [normal(random, 1025)] * op_type.endswith("Normalization")
    assert_follows_oracle(Node(op_type, normal(random, (2, 1025)) * 9, *scale, opset=23, layout=layout))


@pytest.mark.parametrize("layout", ["dense", "transposed"])
@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax", "LpNormalization"])
def test_masked_tied_and_poisoned_rows(op_type, layout):
    inf, nan = np.inf, np.nan
    x = np.float32([[-inf, 1, -inf], [-inf] * 3, [0, inf, 1], [1, nan, nan], [-0.0, 0, -0.0], [30, 0, 1], [2, 2, -200]])
    for rows in x, np.tile(x, (3, 7)), np.pad(x, [(0, 0), (15, 2)], constant_values=-inf):
        assert_follows_oracle(Node(op_type, rows, layout=layout))


@pytest.mark.parametrize("size", [2, 4])
def test_an_even_lrn_window_reaches_further_up_than_down(size):
    assert_follows_oracle(Node("LRN", normal(np.random.default_rng(0), (1, 5, 2, 2)), size=size, alpha=0.7))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "LayerNormalization"])
def test_an_empty_input_gives_an_empty_output(op_type, shape):
    x = np.ones(shape, np.float32)
    scale = [np.ones(shape[1], np.float32)] * (op_type == "LayerNormalization")
    assert_same_bytes(Node(op_type, x, *scale).run(), [x])
