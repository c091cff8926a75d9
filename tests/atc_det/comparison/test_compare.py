"""`compare`, and the measures and the tracer that it rests on."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import atc_det
from atc_det.diagnostics.distances import measure
from atc_det.diagnostics.tracing import Run, Tracer
from atc_det.runtime import artifact
from tests.support import EXAMPLES, ROOT, assert_same_bytes, level_options, parse
from tests.support.command_line import LEVEL_2, assert_refused


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def saved(name, lines, output="float[n, 4] y"):
    onnx.save(model := parse(f"m (float[n, 4] x) => ({output}) {{ {lines} }}"), name)
    return model


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_ulps_count_across_zero(dtype):
    tiny, one = ml_dtypes.finfo(dtype).smallest_subnormal, np.ones(1, dtype)
    assert measure(np.array([tiny], dtype), np.array([-tiny], dtype)).max_ulp == 2
    assert measure(one, one + ml_dtypes.finfo(dtype).eps).max_ulp == 1


def test_measures():
    distance = measure(np.float32([3, 4, np.nan, 0, np.inf]), np.float32([4, 3, np.nan, -0.0, 1]))
    assert (distance.values, distance.differing, distance.non_finite, distance.max_ulp) == (5, 4, 1, 2**22)
    assert (distance.max_absolute_error, distance.max_relative_error) == (1, 0.25)
    assert (distance.cosine_similarity, distance.relative_l2_error) == pytest.approx((24 / 25, 2**0.5 / 5))
    assert measure(np.int64([-(2**63)]), np.int64([2**63 - 1])).max_ulp == 2**64 - 1
    assert measure(np.float64([1.7e308]), np.float64([-1.7e308])).max_absolute_error is None
    assert measure(np.array(["a", "b"], object), np.array(["a", "c"], object)).differing == 1
    assert measure(np.zeros((0, 2)), np.zeros((2, 0))).mismatch == "float64 [0, 2] against float64 [2, 0]"
    assert not measure([np.ones(1)], [np.ones(1)] * 2).equal and not measure(None, np.ones(0)).equal
    assert measure(np.float32(np.nan), np.float32(np.nan)).equal and not measure(np.float32(1), np.float64(1)).equal


@pytest.mark.parametrize("name", ["fused_kernels", "control_flow", "composites", "noise", "qdq"])
def test_node_by_node_gives_the_bytes_of_the_whole_run(name):
    path = ROOT / "tests" / "golden" / "data" / f"{name}.om"
    session, feeds = atc_det.InferenceSession(path), dict(np.load(path.with_suffix(".npz")))
    expected = dict(zip((value.name for value in session.get_outputs()), session.run(None, feeds), strict=True))
    traced = {name: x for _, name, (x,) in Tracer(artifact.read(path)).run([Run(feeds)], 2) if name in expected}
    assert traced
    assert_same_bytes(list(traced.values()), [expected[name] for name in traced])


def test_every_source_node_is_compared_though_fused(atc):
    atc("--model=x.onnx", *LEVEL_2)
    result = atc_det.compare("x.om", "x.onnx", "feeds.npz")
    source = [(node.output[0], node.op_type) for node in onnx.load("x.onnx").graph.node]
    assert sorted((node.node, node.op_type) for node in result.nodes) == sorted(source)
    assert not result and result.a.exact and (result.a.level, result.b.level) == (2, None)
    assert all(node.distance.relative_l2_error < 1e-5 for node in result.nodes)
    assert atc_det.compare("x.om", "x.om") and atc("compare", "x.onnx", "x.onnx").status == 0


def test_float16_nodes_are_matched_though_level_2_keeps_them_wide(atc):
    onnx.save(parse("m (float16[n, 4] x) => (float16[n, 4] y) { p = Exp(x) y = Sqrt(p) }"), "half.onnx")
    atc("--model=half.onnx", *LEVEL_2)
    first, last = atc_det.compare("half.om", "half.onnx").nodes
    assert (first.name, last.name, first.distance.mismatch) == ("p", "y", "float32 [2, 4] against float16 [2, 4]")
    assert 0 < first.distance.max_relative_error < 2**-10


def test_tensors_may_be_named_like_the_compilers_own(atc):
    model = saved("m.onnx", "[A] a = Exp(x) [B] b = Sqrt(a) [C] y = Neg(b)")
    names = ["p/fused", "p/float"]
    for name, producer, consumer in zip(names, model.graph.node, model.graph.node[1:], strict=False):
        producer.output[0] = consumer.input[0] = name
    onnx.save(model, "m.onnx")
    result = atc_det.compare(atc_det.compile("m.onnx", "m", **level_options(2)), "m.onnx")
    assert [(node.node, node.name) for node in result.nodes] == [*zip("ABC", [*names, "y"], strict=True)]


def test_an_artifact_with_no_outline_is_compared_inside_its_fusions():
    path = ROOT / "tests" / "golden" / "data" / "fused_kernels.om"
    stored = artifact.read(path)
    result = atc_det.compare(path, path.with_suffix(".onnx"), path.with_suffix(".npz"))
    top_level = {name for node in stored.graph.nodes for name in node.outputs}
    inner = {node.name: node.distance.relative_l2_error for node in result.nodes if node.name not in top_level}
    assert not len(stored.outline) and inner["MatMul_1"] < 1e-5 and inner["Softmax_2"] < 1e-5


def test_the_first_node_that_diverges(atc):
    saved("a.onnx", "p = Abs(x) q = Sqrt(p) y = Neg(q)")
    saved("b.onnx", "p = Abs(x) q = Sqrt(x) y = Neg(q)")
    status, out, _ = atc("compare", "a.onnx", "b.onnx")
    assert status == 1 and "First divergence: Sqrt node 'q'" in out and "NaN or infinite" in out
    document = strict_json(atc("compare", "a.onnx", "b.onnx", "--json").out)
    assert [node["equal"] for node in document["nodes"]] == [True, False, False]
    assert document["first_divergence"]["non_finite"] == document["outputs"][0]["differing"] > 0


@pytest.mark.parametrize(
    "copies",
    [
        "y = Identity(p)",
        "q = Identity(p) y = Identity(q)",
        "y = Dropout(p)",
        "y = Cast<to = 1>(p)",
        "y = CastLike(p, x)",
    ],
)
@pytest.mark.parametrize("op_type", ["Neg", "Softmax"])
def test_the_node_before_a_removed_copy_is_blamed(atc, op_type, copies):
    source = saved("a.onnx", f"h = Exp(x) p = {op_type}(h) {copies}")
    saved("b.onnx", f"h = Exp(x) p = Abs(h) {copies}")
    paths = [atc_det.compile(f"{side}.onnx", side, **level_options(2)) for side in "ab"]
    result = atc_det.compare(*paths)
    assert (result.first_divergence.op_type, result.first_divergence.name) == (op_type, "p")
    expected = [(node.output[0], node.op_type) for node in source.graph.node]
    for sides in paths, (paths[0], "a.onnx"), ("a.onnx", paths[0]):
        assert [(node.name, node.op_type) for node in atc_det.compare(*sides).nodes] == expected


def test_an_if_is_blamed_for_each_output_that_is_copied(atc):
    lines = """top = ReduceMax<keepdims = 0>(x) always = Equal(top, top) p, q = If(always) <
        then_branch = t () => (float[n, 4] a, float[n, 4] b) {{ a = {}(x) b = Relu(x) }},
        else_branch = e () => (float[n, 4] c, float[n, 4] d) {{ c = Neg(x) d = Neg(x) }}>
        y = Identity(p) z = Identity(q)"""
    for name, op_type in ("a", "Neg"), ("b", "Abs"):
        saved(f"{name}.onnx", lines.format(op_type), "float[n, 4] y, float[n, 4] z")
    result = atc_det.compare(atc_det.compile("a.onnx", "a", **level_options(2)), "b.onnx")
    assert result.first_divergence.op_type == "If"
    assert [node.name for node in result.nodes if node.op_type == "If"] == ["p", "q"]


def test_other_shapes_and_names(atc):
    saved("a.onnx", "y = Abs(x)")
    saved("turned.onnx", "y = Transpose(x)", "float[4, n] y")
    saved("renamed.onnx", "z = Abs(x)", "float[n, 4] z")
    saved("more.onnx", "y = Abs(x) z = Neg(x)", "float[n, 4] y, float[n, 4] z")
    assert "float32 [2, 4] against float32 [4, 2]" in str(atc_det.compare("a.onnx", "turned.onnx"))
    assert atc_det.compare("a.onnx", "renamed.onnx") and not atc_det.compare("a.onnx", "more.onnx")
    assert_refused(atc, ["compare", "a.onnx", "x.onnx"], "E23001", "same inputs")
    assert_refused(atc, ["compare", "a.onnx", "none.om"], "E20001")
    assert_refused(atc, ["compare", "a.onnx", EXAMPLES / "encoder.npz"], "E22001")
    assert_refused(atc, ["compare", "a.onnx", "more.onnx", "--html=more.onnx"], "E10001")


def test_names_stay_text(atc):
    hostile = "</script><img src=x onerror=alert(1)>\x1b[2J"
    model = saved("a.onnx", "y = Abs(x)")
    model.graph.node[0].name, model.graph.node[0].op_type = hostile, "Neg"
    onnx.save(model, "b.onnx")
    status, out, _ = atc("compare", "b.onnx", "a.onnx", "--html=page.html")
    page = Path("page.html").read_text()
    assert status == 1 and "onerror" in out and "\x1b" not in out and "<img" not in page
    assert strict_json(re.search(r'id="data">(.*?)</script>', page)[1])["nodes"][0]["node"] == hostile


@pytest.mark.parametrize("words", [[], ["--input=x.npy"]], ids=str)
def test_a_side_with_float16_inputs(atc, words):
    saved("m.onnx", "y = Neg(x)")
    np.save("x.npy", np.full((2, 4), 1 / 3, np.float32))
    atc("--model=m.onnx", "--input_fp16_nodes=x", *LEVEL_2)
    for sides in ("m.om", "m.onnx"), ("m.onnx", "m.om"):
        (output,) = strict_json(atc("compare", *sides, *words, "--json").out)["outputs"]
        assert output["max_absolute_error"] < 2**-11 and (output["differing"] or not words)


def test_each_side_draws_from_the_seed_that_it_was_compiled_with(atc):
    saved("m.onnx", "y = RandomNormalLike(x)")
    for seed in 1, 2:
        atc("--model=m.onnx", f"--output={seed}", f"--seed={seed}", *LEVEL_2)
    assert [atc("compare", "1.om", "2.om", *words).status for words in ([], ["--seed=0"])] == [1, 0]
