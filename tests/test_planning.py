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
