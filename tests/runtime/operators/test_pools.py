import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import atc_det
from tests.runtime.operators.checks import Node, assert_follows_oracle, assert_others_are_close_to_oracle
from tests.runtime.operators.inputs import (
    all_fills,
    flags,
    generators,
    layouts,
    normal,
    ordinary_fills,
    shapes,
    windows,
)

POOLS = {
    "MaxPool": {"outputs": st.integers(1, 2), "storage_order": flags},
    "AveragePool": {"count_include_pad": flags},
    "LpPool": {"p": st.sampled_from([None, 1, 3])},
}
GLOBAL_POOLS = {"GlobalMaxPool": {}, "GlobalAveragePool": {}, "GlobalLpPool": POOLS["LpPool"]}


@st.composite
def pools(draw, op_type, fills, for_onnx_runtime=False):
    sizes, geometry = draw(windows(for_onnx_runtime))
    x = draw(fills)(draw(generators), (*draw(st.sampled_from([(1, 1), (2, 3), (1, 17)])), *sizes))
    options = draw(st.fixed_dictionaries(POOLS[op_type]))
    ceil_mode = draw(flags)
    assume(not (ceil_mode and options.get("count_include_pad") and max(geometry["dilations"]) > 1))
    return Node(op_type, x, layout=draw(layouts), ceil_mode=ceil_mode, **geometry, **options)


@st.composite
def global_pools(draw, op_type, fills):
    x = draw(fills)(draw(generators), draw(shapes(3, 5)))
    return Node(op_type, x, layout=draw(layouts), opset=21, **draw(st.fixed_dictionaries(GLOBAL_POOLS[op_type])))


@pytest.mark.parametrize("op_type", POOLS)
@settings(max_examples=60)
@given(data=st.data())
def test_pools_follow_the_oracle(op_type, data):
    assert_follows_oracle(data.draw(pools(op_type, all_fills)))


@pytest.mark.parametrize("op_type", GLOBAL_POOLS)
@given(data=st.data())
def test_global_pools_follow_the_oracle(op_type, data):
    assert_follows_oracle(data.draw(global_pools(op_type, all_fills)))


@pytest.mark.parametrize("op_type", POOLS)
@given(data=st.data())
def test_onnx_runtime_and_level_1_are_close(op_type, data):
    assert_others_are_close_to_oracle(data.draw(pools(op_type, ordinary_fills, for_onnx_runtime=True)))


@pytest.mark.parametrize("op_type", GLOBAL_POOLS)
@settings(max_examples=8)
@given(data=st.data())
def test_onnx_runtime_and_level_1_are_close_on_whole_images(op_type, data):
    assert_others_are_close_to_oracle(data.draw(global_pools(op_type, ordinary_fills)))


@pytest.mark.parametrize("value", [-np.inf, np.nan, -0.0])
def test_an_index_never_names_a_padded_tap(value):
    x = np.full((1, 2, 3, 3), value, np.float32)
    assert_follows_oracle(Node("MaxPool", x, kernel_shape=[2, 2], pads=[1] * 4, outputs=2))


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        pytest.param((0, 2, 4), {"kernel_shape": [2]}, id="an empty batch"),
        pytest.param((1, 2, 2), {"kernel_shape": [5], "pads": [2, 2]}, id="a window wider than the image"),
        pytest.param((1, 2, 2), {"kernel_shape": [3], "strides": [2], "ceil_mode": 1}, id="only a partial window"),
        pytest.param((1, 2, 4), {"kernel_shape": [2], "strides": [2], "pads": [0, 1], "ceil_mode": 1}, id="a lost one"),
        pytest.param((1, 2, 2), {"kernel_shape": [2], "pads": [3, 3]}, id="a window wholly in the padding"),
        pytest.param((1, 2, 18, 18), {"kernel_shape": [17, 17]}, id="more taps than a chain"),
    ],
)
def test_unusual_windows(op_type, shape, attributes):
    assert_follows_oracle(Node(op_type, normal(np.random.default_rng(0), shape), **attributes))


def test_a_window_wholly_in_the_padding_has_no_index():
    node = Node("MaxPool", np.float32([[[5], [7]]]), kernel_shape=[2], dilations=[2], pads=[2, 1], outputs=2)
    assert_follows_oracle(node)
    assert node.run()[1].tolist() == [[[0, -1], [1, -1]]]


def test_an_empty_axis_has_no_indices():
    results = Node("MaxPool", np.ones((1, 2, 0), np.float32), kernel_shape=[8], strides=[4], outputs=2).run()
    assert [each.shape for each in results] == [(1, 2, 0)] * 2


def test_the_average_whose_divisor_is_disputed_is_refused():
    x = np.ones((1, 1, 6), np.float32)
    with pytest.raises(atc_det.AtcError, match="E21003"):
        Node("AveragePool", x, kernel_shape=[2], strides=[2], dilations=[2], ceil_mode=1, count_include_pad=1).run()


@pytest.mark.parametrize("op_type", POOLS)
@given(data=st.data())
def test_taps_that_never_reach_the_image_are_left_out_unnoticed(op_type, data):
    kernel, dilation, stride = (data.draw(st.integers(1, most)) for most in (9, 3, 3))
    size, before = data.draw(st.integers(1, 3)), data.draw(st.integers(0, kernel * dilation))
    after = max(0, (kernel - 1) * dilation + 1 - size - before) + data.draw(st.integers(0, 3))
    x, options = data.draw(all_fills)(data.draw(generators), (1, 2, size)), st.fixed_dictionaries(POOLS[op_type])
    geometry = {"kernel_shape": [kernel], "dilations": [dilation], "strides": [stride], "pads": [before, after]}
    assert_follows_oracle(Node(op_type, x, **geometry, **data.draw(options)))


@pytest.mark.parametrize("op_type", POOLS)
def test_a_window_far_past_the_image_costs_no_more_than_the_image(op_type):
    """As in Hugging Face's EfficientNet. Padded to the window, this batch would take 500 GB."""
    x = normal(np.random.default_rng(0), (64, 1280, 7, 7))
    (wide,) = Node(op_type, x, kernel_shape=[1280] * 2, strides=[1280] * 2, ceil_mode=1).run()
    assert wide.tobytes() == Node(op_type, x, kernel_shape=[7, 7]).run()[0].tobytes()
