"""Three corners where levels 1 and 2 differ from ONNX's text or from ONNX Runtime. Released results depend on them."""

import numpy as np
import pytest

from tests.support import assert_same_bytes, open_session, parse, run_node

pytestmark = pytest.mark.parametrize("level", [1, 2])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_clip_with_an_absent_bound_passes_infinity(level, dtype):
    x, zero = np.array([-np.inf, 1, np.inf], dtype), dtype(0)
    assert_same_bytes(run_node("Clip", [x], level), x)
    assert_same_bytes(run_node("Clip", [x, zero], level), np.array([0, 1, np.inf], dtype))
    assert_same_bytes(run_node("Clip", [x, None, zero], level), np.array([-np.inf, 0, 0], dtype))


def test_clip_before_opset_11_has_finite_default_bounds(level):
    largest = np.finfo(np.float32).max
    assert_same_bytes(run_node("Clip", [np.float32([-np.inf, np.inf])], level, opset=10), np.array([-largest, largest]))


@pytest.mark.parametrize("constants", [(), (1, 2, 3, 4)])
def test_a_backward_slice_to_the_largest_integer_is_empty(level, constants):
    x, limits = np.float32([1, 2, 3]), np.iinfo(np.int64)
    assert_same_bytes(run_node("Slice", [x, [-1], [limits.max], [0], [-1]], level, weights=constants), x[:0])
    assert_same_bytes(run_node("Slice", [x, [-1], [limits.min], [0], [-1]], level, weights=constants), x[::-1])


def test_a_loop_with_no_condition_input_obeys_its_bodys(level):
    model = parse("""g (int64 trips, float x) => (float y) <int64 two = {2}> {
        y = Loop(trips, "", x) <body = b (int64 i, bool go, float v) => (bool on, float w) {
            on = Less(i, two)  w = Add(v, v) }> }""")
    results = open_session(model, level).run(None, {"trips": np.array(10), "x": np.array(1, np.float32)})
    assert_same_bytes(results, [np.float32(8)])
