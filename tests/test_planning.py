"""Shared plans and fused kernels take every graph that the plain session takes."""

import numpy as np
import pytest

from atc_det.runtime.errors import AtcError
from tests.support import assert_same_bytes, open_session, parse, run_node
from tests.test_fusions import normal, plain_session


def assert_like_plain(model, feeds):
    assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))


def test_a_shape_may_follow_from_a_packed_weight():
    model = parse(
        """g (float[A, B, C, D] x) => (float[] y) {
        s = Shape(x)  f = Cast<to = 1>(s)  p = MatMul(f, w)  t = Cast<to = 7>(p)  y = Reshape(x, t) }""",
        weights={"w": np.eye(4, dtype=np.float32)[::-1].copy()},
    )
    assert_like_plain(model, {"x": normal(2, 3, 4, 5)})


@pytest.mark.parametrize(
    ("body", "mask"),
    [
        ("u = Add(s, m)  p = Softmax<axis = 3>(u)", (2, 1, 5, 5)),
        ("u = Add(s, m)  p = Softmax<axis = -4>(u)", (2, 1, 5, 5)),
        ("u = Add(s, m)  p = Softmax<axis = 2>(u)", (2, 1, 5, 5)),
        ("u = Cast<to = 11>(s)  r = Softmax(u)  d = Cast<to = 11>(m)  t = Mul(r, d)  p = Cast<to = 1>(t)", (5,)),
    ],
)
def test_attention_whose_scores_change_rank_or_type(body, mask):
    inputs = f"float[3, 5, 4] q, float[3, 4, 5] k, float[3, 5, 4] v, float{list(mask)} m"
    model = parse(f"g ({inputs}) => (float[] y) {{ s = MatMul(q, k)  {body}  y = MatMul(p, v) }}")
    assert_like_plain(model, {"q": normal(3, 5, 4), "k": normal(3, 4, 5), "v": normal(3, 5, 4), "m": normal(*mask)})


@pytest.mark.parametrize("weights", [[], [1, 3]])
def test_a_row_of_zero_points_leaves_a_vector_a_vector(weights):
    a, b, zeros = np.uint8([1, 2]), np.uint8([[3, 4, 5], [6, 7, 8]]), np.uint8([[1, 2, 3]])
    assert_same_bytes(run_node("MatMulInteger", [a, b, None, zeros], weights=weights), np.int32([12, 12, 12]))


@pytest.mark.parametrize("weights", [[], [1]])
@pytest.mark.parametrize("shapes", [((1, 4), ()), ((), (4, 1)), ((), (1, 1, 4))])
def test_zero_points_are_for_rows_and_columns(shapes, weights):
    inputs = [np.ones(shape, np.uint8) for shape in ((4, 4), (4, 4), *shapes)]
    with pytest.raises(AtcError, match="zero point"):
        run_node("MatMulInteger", inputs, weights=weights)
