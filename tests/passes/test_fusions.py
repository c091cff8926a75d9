"""Each fusion and each packed layout gives the bytes of the plain graph."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atc_det import AtcError
from atc_det.passes import pipeline
from atc_det.passes.optimisations import OPTIMISATIONS
from atc_det.runtime import artifact
from atc_det.runtime.segments import blocks
from tests.processes import GENERIC, HASWELL, python
from tests.support import assert_same_bytes, compile_model, one_node, open_session, parse, relative_error, run_node

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def plain_session(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "PIPELINE", [each for each in pipeline.PIPELINE if each.__name__ not in OPTIMISATIONS])
        return open_session(model)


def emitted(model, folder):
    return artifact.read(compile_model(model, folder)).graph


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
def test_bytes_are_multiplied_in_quads(op_type, x, w, attributes, types, tmp_path):
    def draw(shape, dtype):
        return RANDOM.choice(np.uint8([0, 127, 128, 255, 77]), shape).view(dtype)

    filters, weight = w[-1 if op_type == "MatMulInteger" else 0], draw(w, types[1])
    for zeros in [], [draw(1, types[0]), draw(1, types[1])], [draw(1, types[0]), draw(filters, types[1])]:
        model, feeds = one_node(op_type, [draw(x, types[0]), weight, *zeros], weights=[1, 3], **attributes)
        assert_same_bytes(emitted(model, tmp_path).constants["x1"].unpacked(), weight)
        assert_same_bytes(open_session(model).run(None, feeds), plain_session(model).run(None, feeds))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("edge", [-128, -65, -64, 64, 65, 127])
def test_the_largest_bytes_never_saturate(edge, dtype):
    """Two products of 255 and 64 fit the 16 bits in which AVX2 adds them, and two of 255 and 65 do not."""
    shift, weight = 128 * (dtype == np.uint8), RANDOM.integers(-64, 65, (70, 35))
    weight[-2:, -1] = edge
    x = np.full((13, 70), 255, np.uint8)
    actual = run_node("MatMulInteger", [x, (weight + shift).astype(dtype)], weights=[1])
    assert_same_bytes(actual, (x.astype(np.int64) @ (weight + shift)).astype(np.int32))


@pytest.mark.processors
@pytest.mark.parametrize("processor", [HASWELL, GENERIC], ids=["haswell", "generic"])
def test_nor_do_they_on_other_processors(processor):
    tests = test_the_largest_bytes_never_saturate, test_layers_that_differ_in_the_size_of_their_bytes_share_no_plan
    python("-m", "pytest", "-p", "no:cacheprovider", *(f"{__file__}::{test.__name__}" for test in tests), **processor)


def test_layers_that_differ_in_the_size_of_their_bytes_share_no_plan():
    turns = "".join(f"t{n + 1}_# = Transpose(t{n}_#)  " for n in range(40))
    layer = f"t0_# = Max(x#, full)  {turns}  p# = MatMulInteger(t40_#, w#)  x@ = Cast<to = 2>(p#)\n"
    layers = "".join(layer.replace("#", str(i)).replace("@", str(i + 1)) for i in range(4))
    weights = {f"w{i}": np.full((4, 4), size, np.int8) for i, size in enumerate([1, 127, 1, 127])}
    outputs = ", ".join(f"int32[N, 4] p{i}" for i in range(4))
    model = parse(f"g (uint8[N, 4] x0) => ({outputs}) {{ {layers} }}", weights=weights | {"full": np.uint8([255])})
    sums = open_session(model).run(None, {"x0": np.zeros((2, 4), np.uint8)})
    assert [each.tolist() for each in sums] == [[[4 * 255 * size] * 4] * 2 for size in (1, 127, 1, 127)]


def test_equal_layers_share_a_plan_and_keep_their_own_weights(monkeypatch):
    turns = "".join(f"t{n + 1}_# = Transpose(t{n}_#)  " for n in range(8))
    layer = f"t0_# = Neg(x#)  {turns}  p# = MatMul(t8_#, w#)  s# = Mul(p#, c#)  x@ = Add(s#, x#)\n"
    layers = "".join(layer.replace("#", str(i)).replace("@", str(i + 1)) for i in range(9))
    weights = {f"w{i}": normal(20, 20) for i in range(9)}
    weights |= {f"c{i}": np.array(0.5 if i == 5 else 0.25, np.float32) for i in range(9)}
    session = open_session(parse(f"g (float[N, 20] x0) => (float[N, 20] x9) {{ {layers} }}", weights=weights))
    planned, plan_node, expected = [], blocks.plan_node, normal(3, 20)
    monkeypatch.setattr(blocks, "plan_node", lambda *arguments: planned.append(1) or plan_node(*arguments))
    (actual,) = session.run(None, {"x0": expected})
    assert len(planned) == 3 * 10  # Most layers, the one with another factor, and the last.
    for i in range(9):
        expected = run_node("MatMul", [-expected, weights[f"w{i}"]], weights=[1]) * weights[f"c{i}"] + expected
    assert_same_bytes(actual, expected)


@pytest.mark.parametrize("weights", [[], [1]])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 5000, 1), (3, 4099, 1), (5, 4160, 2), (7, 9001, 33)])
def test_level_1_splits_thin_products_by_shape_alone(rows, depth, columns, weights):
    random = np.random.default_rng(1)  # Its own: with some data, a single sum rounds alike at both levels.
    inputs = [random.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns), columns)]
    one, many, strict = (
        run_node("Gemm", inputs, level, threads, weights=weights) for level, threads in ((1, 1), (1, 8), (2, 1))
    )
    assert_same_bytes(one, many)
    assert relative_error(one, inputs[0].astype(np.float64) @ inputs[1] + inputs[2]) < 1e-5
    assert one.tobytes() != strict.tobytes()


@pytest.mark.parametrize("channels", [5, 16, 31, 32, 48, 72, 300])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_depthwise_convolution_gives_the_bytes_of_each_channel_alone(channels, stride):
    x, w, window = normal(2, channels, 11, 13), normal(channels, 1, 3, 3), {"pads": [1] * 4, "strides": [stride] * 2}
    x[:, :, :4] = -0.0
    alone = open_session(one_node("Conv", [x[:, :1], w[:1]], **window)[0])
    expected = [alone.run(None, {"x0": x[:, [each]], "x1": w[[each]]})[0] for each in range(channels)]
    assert_same_bytes(run_node("Conv", [x, w], group=channels, **window), np.concatenate(expected, axis=1))


@pytest.mark.parametrize("columns", [1, 16, 17, 33, 48, 49, 80, 112])
@pytest.mark.parametrize("weights", [[], [1]])
def test_a_narrow_strip_gives_the_bytes_of_a_whole_one(columns, weights):
    x, w = normal(203, 300), normal(300, 128)
    narrow, whole = (run_node("MatMul", [x, right], weights=weights) for right in (w[:, :columns], w))
    assert_same_bytes(narrow, whole[:, :columns])
