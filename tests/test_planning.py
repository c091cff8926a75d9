"""Shared plans and fused kernels take every graph that the plain session takes."""

import numpy as np
import pytest

from tests.support import assert_same_bytes, open_session, parse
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
