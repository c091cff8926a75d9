"""Each fusion gives the bytes of the plain graph."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atc_det import AtcError
from tests.support import assert_same_bytes, open_session, parse
from tests.support.arrays import RANDOM, normal
from tests.support.optimisations import emitted, plain_session


def attention(body):
    inputs = "float[B, H, M, D] q, float[B, ?, D, L] k, float[B, ?, L, E] v, float[B, 1, ?, L] mask"
    return parse(
        f"g ({inputs}) => (float[] y) <float scale = {{0.3}}, float zero = {{0}}> {{ s = MatMul(q, k) {body} }}"
    )


ATTENTIONS = {
    "bare": "p = Softmax(s)  y = MatMul(p, v)",
    "divided": "t = Div(s, scale)  u = Add(t, mask)  p = Softmax<axis = 3>(u)  o = MatMul(p, v)  y = Tanh(o)",
    "guarded": "u = Add(s, mask)  p = Softmax(u)  bad = IsNaN(p)  safe = Where(bad, zero, p)  y = MatMul(safe, v)",
    "across": "p = Softmax<axis = 2>(s)  y = MatMul(p, v)",
}
sizes = st.sampled_from([0, 1, 2, 5, 7, 16, 17, 33, 65])


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name, tmp_path):
    model = attention(ATTENTIONS[name])
    assert [node.op_type for node in emitted(model, tmp_path).nodes] == ["StrictAttentionBlock"]
    fused, plain = open_session(model), plain_session(model)

    @given(
        st.sampled_from([1, 3]), sizes | st.just(300), sizes | st.just(260), sizes | st.just(1100), sizes, st.booleans()
    )
    def compare(heads, rows, depth, length, width, is_causal):
        mask = np.where(RANDOM.random((2, 1, rows if is_causal else 1, length)) < 0.5, np.float32(-np.inf), 0)
        feeds = {
            "q": normal(2, 3, rows, depth),
            "k": normal(2, heads, depth, length),
            "v": normal(2, heads, length, width),
        }
        assert_same_bytes(fused.run(None, feeds | {"mask": mask}), plain.run(None, feeds | {"mask": mask}))

    compare()


def test_attention_over_more_keys_than_a_task_can_hold():
    model, length = attention(ATTENTIONS["divided"]), 60_000
    for keys in length, length - 10_000:
        feeds = {
            "q": normal(1, 1, 7, 2),
            "k": normal(1, 1, 2, keys),
            "v": normal(1, 1, keys, 3),
            "mask": normal(1, 1, 1, keys),
        }
        assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))


@pytest.mark.parametrize(
    ("square", "axis", "is_fused"),
    [("Pow(d, two)", -1, True), ("Mul(d, d)", -1, True), ("Mul(d, x)", -1, False), ("Pow(d, two)", 0, False)],
)
def test_a_norm_that_is_spelled_out(square, axis, is_fused, tmp_path):
    model = parse(
        f"""g (float[N, C] x, float[C] gain) => (float[N, C] y) <float two = {{2}}, float tiny = {{1e-12}}> {{
        m = ReduceMean<axes = [{axis}]>(x)  d = Sub(x, m)  q = {square}  v = ReduceMean<axes = [{axis}]>(q)
        w = Add(v, tiny)  r = Sqrt(w)  n = Div(d, r)  y = Mul(n, gain) }}""",
        opset=11,
    )
    assert (len(emitted(model, tmp_path).nodes) == 1) == is_fused
    fused, plain = open_session(model), plain_session(model)
    for width in 1, 7, 16, 385, 5000:
        feeds = {"x": normal(9, width) + 1e4, "gain": normal(width)}
        feeds["x"][1], feeds["x"][2, 0] = 3, np.inf
        assert_same_bytes(fused.run(None, feeds), plain.run(None, feeds))


PADS = {
    "Pad(x, ends)": True,
    "Pad(x, ends, zero)": True,
    "Pad(x, none)": True,
    "Pad(x, ends, minus_zero)": False,
    "Pad(x, ends, one)": False,
    'Pad<mode = "edge">(x, ends)': False,
    "Pad(x, crops)": False,
    "Pad(x, samples)": False,
    "Pad(x, ends, zero, swapped)": False,
}


@pytest.mark.parametrize("pad", PADS)
@pytest.mark.parametrize("own", ["pads = [1, 0, 0, 2]", 'auto_pad = "VALID"', 'auto_pad = "SAME_LOWER"'])
@pytest.mark.parametrize("group", [1, 24])
def test_a_pad_before_a_convolution(pad, own, group, tmp_path):
    weights = {
        "ends": np.int64([0, 0, 0, 1, 0, 0, 3, 2]),
        "none": np.zeros(8, np.int64),
        "crops": np.int64([0, 0, -1, 1, 0, 0, 1, 1]),
        "samples": np.int64([1, 0, 1, 1, 0, 0, 1, 1]),
        "swapped": np.int64([0, 1, 3, 2]),
        **{name: np.array(x, np.float32) for name, x in {"zero": 0, "minus_zero": -0.0, "one": 1}.items()},
        "w": normal(24, 24 // group, 3, 3),
    }
    weights["w"][0, 0, 2, 2] = np.inf
    body = f"p = {pad}  c = Conv<{own}, group = {group}, strides = [2, 1]>(p, w)  y = Relu(c)"
    model = parse(f"g (float[N, 24, H, W] x) => (float[] y) {{ {body} }}", weights=weights, opset=19)
    assert (len(emitted(model, tmp_path).nodes) == 1) == (PADS[pad] and "SAME" not in own)
    feeds = {"x": normal(2, 24, 6, 5)}
    assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))


def test_a_merged_pad_leaves_the_convolution_its_name():
    body = "[the_pad] p = Pad(x, ends)  [the_conv] c = Conv(p, w)  y = Relu(c)"
    weights = {"ends": np.int64([0, 0, 1, 0, 0, 1]), "w": normal(3, 2, 3)}
    session = open_session(parse(f"g (float[N, C, L] x) => (float[] y) {{ {body} }}", weights=weights))
    with pytest.raises(AtcError, match="StrictConv node 'the_conv'"):
        session.run(None, {"x": normal(1, 5, 4)})


@pytest.mark.parametrize(("value", "outputs", "nodes"), [(0, "y", 1), (1, "y", 2), (0, "y, float[] p", 2)])
def test_a_pad_with_attributes(value, outputs, nodes, tmp_path):
    body = f"p = Pad<pads = [0, 0, 2, 0, 0, 1], value = {value}.0>(x)  y = Conv(p, w)"
    model = parse(f"g (float[N, 2, L] x) => (float[] {outputs}) {{ {body} }}", weights={"w": normal(3, 2, 3)}, opset=9)
    assert len(emitted(model, tmp_path).nodes) == nodes
    for length in 0, 1, 9:
        feeds = {"x": normal(2, 2, length)}
        assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))
