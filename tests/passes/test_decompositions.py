"""Composite operators: they keep release 1's bytes, agree with ONNX's reference, and need no rank."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import atc_det
from atc_det.passes.decompositions.registry import DECOMPOSITIONS
from atc_det.passes.expand import EXPANDED
from atc_det.runtime import artifact
from atc_det.runtime.operators.registry import OPERATORS
from tests.passes.composites import DRAWERS, Draw, digest
from tests.support import assert_same_bytes, compile_model, one_node, onnx_runtime, open_session, parse, run_node

each_operator = pytest.mark.parametrize("name", sorted(EXPANDED))


def run(model, feeds, level=2):
    return open_session(model, level, threads=1).run(None, feeds)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(actual, expected, context=""):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5, strict=True, err_msg=str(context))


def judged(draw, model, feeds):
    """By ONNX's reference, but for the lone pixels of an AffineGrid, on which it and ONNX Runtime differ."""
    if draw.name == "AffineGrid" and draw.call.attributes["align_corners"]:
        theta, size = draw.call.inputs
        lines = [np.linspace(-1, 1, count) if count > 1 else [1] for count in size[2:]]
        if len(lines) == 3 and size[2] == 1:
            lines[0] = [-1]
        points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size[2:])], -1)
        return [np.einsum("nij,...j->n...i", theta, points).astype(theta.dtype)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It subtracts infinities in masked rows.
        results = ReferenceEvaluator(model).run(None, feeds)
        if len(draw.call.outputs) == 4 and not draw.call.attributes["qk_matmul_output_mode"]:
            # It caps the products that the spec calls raw.
            draw.call.attributes["softcap"] = None
            results[-1] = ReferenceEvaluator(draw.model()[0]).run(None, feeds)[-1]
    return results


@each_operator
def test_release_1s_bytes_are_kept(name):
    """The digest of each seed's draw, or a dash where release 1 refused it or was wrong."""
    recorded = json.loads(Path(__file__).with_name("release1_composites.json").read_text())[name].split()
    expected = {seed: each for seed, each in enumerate(recorded) if each != "-"}
    assert {seed: digest(run(*Draw(name, seed).model(is_surrounded=True))) for seed in expected} == expected


@each_operator
def test_each_axis_at_size_1(name):
    for seed in range(12 if name == "Attention" else 4):
        for axis in Draw(name, seed, is_plain=True).sizes:
            draw = Draw(name, seed, is_plain=True, **{axis: 1})
            model, feeds = draw.model()
            assert_close(run(model, feeds, level=1 + seed % 2), judged(draw, model, feeds), (seed, axis))


@each_operator
def test_unknown_ranks_change_no_bit(name):
    for seed in range(24 if name == "Attention" else 8):
        ranked, unranked = (Draw(name, seed).model(has_shapes, is_surrounded=True) for has_shapes in (True, False))
        assert_same_bytes(run(*unranked), run(*ranked))
        draw = Draw(name, seed, is_plain=True)
        assert_close(run(*draw.model(has_shapes=False)), judged(draw, *draw.model()), seed)


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        ("CausalConvWithState", "length"),
        ("GroupedMatMul", "chosen"),
        ("GroupedMatMul", "rows"),
        ("LinearAttention", "length"),
        ("LogCumSumExp", "a"),
        ("Pack", "a"),
    ],
)
@pytest.mark.parametrize("has_shapes", [True, False])
def test_the_empty_axes_that_the_spec_defines(name, axis, has_shapes):
    for seed in range(3):
        draw = Draw(name, seed, is_plain=True, **{axis: 0})
        assert_close(run(*draw.model(has_shapes)), judged(draw, *draw.model()), seed)


def test_no_function_body_comes_from_onnx(monkeypatch):
    for method in "get_function_with_opset_version", "get_context_dependent_function_with_opset_version":
        monkeypatch.delattr(onnx.defs.OpSchema, method)
    for name in DRAWERS:
        draw = Draw(name, 0, is_plain=True)
        assert len(run(*draw.model())) == sum(draw.call.outputs)


@pytest.mark.parametrize("seed", range(12))
def test_attention_is_fused(seed, tmp_path):
    draw = Draw("Attention", seed, is_plain=True)
    draw.call = draw.call._replace(outputs=draw.call.outputs[:3])
    graph = artifact.read(compile_model(draw.model(has_shapes=seed % 2)[0], tmp_path)).graph
    assert [node.op_type for node in graph.nodes if "Attention" in node.op_type] == ["StrictAttentionBlock"]


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("has_shapes", [True, False])
def test_attention_of_rank_4_ignores_its_head_counts(opset, has_shapes):
    inputs = [normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)]
    model, feeds = one_node("Attention", inputs, opset=opset, q_num_heads=4, kv_num_heads=2)
    expected = onnx_runtime(model, feeds)
    for value in () if has_shapes else model.graph.input:
        value.type.tensor_type.ClearField("shape")
    assert_close(run(model, feeds), expected)


def test_an_integer_mask_leaves_the_future_hidden():
    q, mask = normal(1, 2, 4, 8), np.arange(12).reshape(4, 3) % 3
    as_floats, *others = (
        run_node("Attention", [q, q, q, mask.astype(dtype)], opset=24, is_causal=1)
        for dtype in (np.float32, np.int32, np.uint8)
    )
    assert_same_bytes(others, [as_floats] * 2)


@pytest.mark.parametrize("opset", [23, 24])
def test_a_scalar_mask_is_broadcast(opset):
    q = normal(1, 2, 4, 8)
    assert_same_bytes(run_node("Attention", [q, q, q, True], opset=opset), run_node("Attention", [q] * 3, opset=opset))


def test_values_may_have_another_type_than_queries():
    q = normal(1, 2, 4, 8)
    v = q.astype(np.float16)
    expected = run_node("Attention", [q, q, v.astype(np.float32)], opset=23)
    assert_same_bytes(run_node("Attention", [q, q, v], opset=23), expected)


def test_float_defaults_are_the_specs():
    """Lowering takes them from the operators' signatures, so that they do not move with the installed onnx."""
    for name in {name for domain, name in OPERATORS if not domain} - {"Clip", "Dropout"}:
        for attribute, spec in onnx.defs.get_schema(name).attributes.items() if onnx.defs.has(name) else ():
            if spec.default_value.type == onnx.AttributeProto.FLOAT and attribute in OPERATORS["", name].parameters:
                assert np.float32(OPERATORS["", name].parameters[attribute].default) == spec.default_value.f
    largest = np.float64(np.finfo(np.float32).max)
    assert_same_bytes(run_node("Clip", [np.array([-np.inf, 1e300])], opset=10), np.array([-largest, largest]))


@pytest.mark.parametrize("mode", [-1, 7])
def test_an_unknown_mode_gives_the_raw_products_as_in_release_1(mode):
    text = """g (float[1, 2, 4, 8] q) => (float[] y, float[] qk) {
        y, , , qk = Attention<softcap = 0.5, qk_matmul_output_mode = %d>(q, q, q) }"""
    feeds = {"q": normal(1, 2, 4, 8)}
    assert_same_bytes(run(parse(text % mode, 23), feeds), run(parse(text % 0, 23), feeds))


def test_a_sum_in_capitals_is_a_sum_as_in_release_1():
    loss = run_node("NegativeLogLikelihoodLoss", [np.float32([[-1, 0], [0, -2]]), np.array([0, 1])], reduction="SUM")
    assert_same_bytes(loss, np.array(3, np.float32))


def test_a_negative_scale_negates_the_scores():
    q = normal(1, 2, 4, 8)
    expected = run_node("Attention", [-q, q, q], opset=23, scale=0.3)
    assert_same_bytes(run_node("Attention", [q, q, q], opset=23, scale=-0.3), expected)


@pytest.mark.parametrize("size", [[1, 1, 4, 4], [2, 1, 1, 4], [2, 1, 4, 1], [1, 1, 2, 1, 1]])
def test_affine_grid_of_one_sample_or_one_row_agrees_with_onnx_runtime(size):
    theta = normal(size[0], len(size) - 2, len(size) - 1)
    model, feeds = one_node("AffineGrid", [theta, np.array(size)], opset=20, align_corners=1)
    assert_close(run(model, feeds), onnx_runtime(model, feeds))


def test_a_composite_in_a_loop_and_after_it():
    model = parse(
        """g (float[b, 2, t, 4] x, float[b, t, 2] c) => (float[b, 2, t, 4] y) {
            z = Loop(twice, , x) <body = b (int64 i, bool go, float[] a) => (bool more, float[] next) {
                more = Identity(go)
                next = RotaryEmbedding(a, c, c)
            }>
            y = RotaryEmbedding(z, c, c)
        }""",
        23,
        {"twice": np.array(2)},
    )
    feeds = {"x": normal(1, 2, 3, 4), "c": normal(1, 3, 2)}
    assert_close(run(model, feeds), onnx_runtime(model, feeds))


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_another_domains_operator_is_decomposed_in_the_models_opset(opset, monkeypatch):
    def attention(op, x, *, gain: float = 1.0):
        return op.ReduceSum(x[1:].unsqueeze(0) * gain, axes=[0], keepdims=0).reshape(x.size(0), -1)

    monkeypatch.setitem(DECOMPOSITIONS, ("example", "Attention"), attention)
    text = "g (float[2, 4] x) => (float[2, 2] y) { a = example.Attention<gain = 2.0>(x) y = example.Attention(a) }"
    x = normal(2, 4)
    assert_same_bytes(run(parse(text, opset, domains=', "example": 1'), {"x": x}), [x[:, 2:] * 2])


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "phrase"),
    [
        ("Attention", [normal(1, 2, 4)] * 3, {}, "q_num_heads"),
        ("GeGLU", [normal(2)] * 2, {"approximate": "fast"}, "approximate"),
        ("NegativeLogLikelihoodLoss", [normal(1, 2), np.array([0])], {"reduction": "elementwise_mean"}, "reduction"),
        ("Pack", [np.uint8([1])], {"bits": 9}, "bits"),
        ("RotaryEmbedding", [normal(1, 2, 4), normal(1, 2, 2), normal(1, 2, 2)], {}, "num_heads"),
    ],
)
def test_attributes_that_do_not_fit_are_invalid(name, inputs, attributes, phrase):
    with pytest.raises(atc_det.AtcError, match=phrase) as caught:
        run_node(name, inputs, opset=29, **attributes)
    assert caught.value.code == "E21002"
