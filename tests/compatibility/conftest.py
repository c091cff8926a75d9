from pathlib import Path

import numpy as np
import onnx
import pytest

import atc_det
from tests.support import parse

SOURCES = {
    "m": "g (float[N, 3] x) => (float[N, 3] y) { [times] h = MatMul(x, w)  [clamp] y = Relu(h) }",
    "negated": "g (float[N, 3] x) => (float[N, 3] y) { [times] h = MatMul(x, w)  [clamp] y = Neg(h) }",
    "mixer": """g (float[N, 3] x) => (float[N, 3] y) <int64[1] rows = {0}> {
        [largest] top = ReduceMax(x, rows)  [shift] y = Sub(x, top) }""",
    "noisy": "g (float[N, 3] x) => (float[N, 3] y) { y = RandomUniformLike(x) }",
    "image": "g (float[N, 3, H, W] x) => (float[N, 3, H, W] y) { y = Identity(x) }",
    "lookup": "g (int64[N] i) => (float[N, 3] y) { y = Gather(w, i) }",
    "foreign": "g (float[N, 3] x) => (float[N, 3] y) { [odd] y = com.example.Odd(x) }",
    "invalid": "g (float[N, 3] x) => (float[N, 3] y) { y = Relu(absent) }",
}


@pytest.fixture(autouse=True)
def models(atc):
    """The current folder gets each source as NAME.onnx, m.onnx compiled at level 2 as m.om, and its feed as x.npy."""
    weights = {"w": np.arange(-4, 5, dtype=np.float32).reshape(3, 3)}
    for name, text in SOURCES.items():
        onnx.save(parse(text, weights=weights, domains=', "com.example": 1' * (name == "foreign")), f"{name}.onnx")
    np.save("x.npy", np.array([[1, 2, 3], [3, 0, 1], [0, 0, 1], [-1, 0, 0]], np.float32))
    Path("junk").write_text("junk")
    atc_det.compile("m.onnx", deterministic=1, deterministic_level=2)
