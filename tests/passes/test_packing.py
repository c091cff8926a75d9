"""Each packed layout of a weight gives the bytes of the plain graph."""

import numpy as np
import pytest

from tests.support import assert_same_bytes, one_node, open_session
from tests.support.arrays import RANDOM, normal
from tests.support.optimisations import emitted, plain_session


@pytest.mark.parametrize(("op_type", "x", "w"), [("MatMul", (300,), (300, 70)), ("Conv", (33, 5, 5), (19, 33, 3, 3))])
def test_weights_that_bfloat16_holds_are_stored_at_half_width(op_type, x, w, tmp_path):
    weight = (normal(*w).view(np.uint32) & 0xFFFF0000).view(np.float32)
    model = one_node(op_type, [normal(1, *x), weight], weights=[1])[0]
    stored = emitted(model, tmp_path).constants["x1"]
    assert stored.panels.itemsize == 2
    assert_same_bytes(stored.unpacked(), weight)
    for batch in 1, 4, 18, 19, 300:
        feeds = {"x0": normal(batch, *x)}
        assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))


@pytest.mark.parametrize("types", [("u1", "i1"), ("i1", "u1")])
@pytest.mark.parametrize(
    ("op_type", "x", "w", "attributes"),
    [
        ("MatMulInteger", (2, 9, 1031), (1031, 70), {}),
        ("MatMulInteger", (64,), (64, 5), {}),
        ("ConvInteger", (2, 10, 6, 7), (18, 5, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "strides": [1, 2]}),
        ("ConvInteger", (2, 32, 9), (20, 32, 3), {"dilations": [2]}),
    ],
)
def test_bytes_are_multiplied_as_int8x4(op_type, x, w, attributes, types, tmp_path):
    def draw(shape, dtype):
        return RANDOM.choice(np.uint8([0, 127, 128, 255, 77]), shape).view(dtype)

    filters, weight = w[-1 if op_type == "MatMulInteger" else 0], draw(w, types[1])
    for zeros in [], [draw(1, types[0]), draw(1, types[1])], [draw(1, types[0]), draw(filters, types[1])]:
        model, feeds = one_node(op_type, [draw(x, types[0]), weight, *zeros], weights=[1, 3], **attributes)
        assert_same_bytes(emitted(model, tmp_path).constants["x1"].unpacked(), weight)
        assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))
