"""Nested If, Loop and Scan, with what they capture."""

import numpy as np
import onnx
import pytest

import atc_det
from atc_det.inspection.export import to_onnx
from atc_det.passes.writing.save import save
from atc_det.runtime import artifact
from tests.support import assert_same_bytes, compile_model, onnx_runtime, open_session, parse

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((7, 5, 300), np.float32), RANDOM.standard_normal((300, 300), np.float32) / 17

NESTED = parse(
    """g (float[N, T, 300] x, int64 rounds) => (float[N, 300] last, float[N, T, 300] y, float[?, N, 300] steps)
    <int64 two = {2}, int64 zero = {0}> {
        first = Gather<axis = 1>(x, zero)
        last, y = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
                                  scan_input_directions = [1],
            body = step (float[N, 300] h, float[N, 300] item) => (float[N, 300] next, float[N, 300] seen) {
            next = Loop(rounds, "", h) <body = round (int64 i, bool go, s) => (bool on, after) {
                on = Identity(go)   parity = Mod(i, two)   is_even = Equal(parity, zero)
                after = If(is_even) <
                    then_branch = a () => (mixed) { dot = MatMul(s, w)  sum = Add(dot, item)  mixed = Tanh(sum) },
                    else_branch = b () => (spread) { spread = Softmax(s) }>
            }>
            seen = Sub(next, first)
        }>
        empty = SequenceEmpty()
        list = Loop(two, "", empty)
            <body = grow (int64 j, bool more, seq(float) items) => (bool still, seq(float) longer) {
            still = Identity(more)  longer = SequenceInsert(items, last)
        }>
        steps = ConcatFromSequence<axis = 0, new_axis = 1>(list)
    }""",
    weights={"w": W},
)


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("rounds", [0, 3])
def test_nested_control_flow_agrees_with_onnx_runtime(level, rounds):
    feeds = {"x": X + 1, "rounds": np.array(rounds)}
    for actual, expected in zip(open_session(NESTED, level).run(None, feeds), onnx_runtime(NESTED, feeds), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_bodies_are_lowered_and_ignore_the_batch(tmp_path):
    path = compile_model(NESTED, tmp_path)
    loaded, session = artifact.read(path), atc_det.InferenceSession(path)
    assert not any(node.delegate for node in loaded.graph.all_nodes())
    assert [n.attributes["chain_length"] for n in loaded.graph.all_nodes() if n.op_type == "StrictMatMul"] == [256]
    whole, alone = (session.run(["last", "y"], {"x": x, "rounds": np.array(3)}) for x in (X, X[4:5]))
    assert_same_bytes(alone, [result[4:5] for result in whole])
    save(to_onnx(loaded), tmp_path / "graph.onnx")
    onnx.checker.check_model(tmp_path / "graph.onnx")


def test_a_loop_runs_until_its_data_says_so():
    model = parse("""g (float[1] x) => (float[1] y, float[?, 1] path) <float half = {0.5}, float one = {1}> {
        begin = Greater(x, one)
        y, path = Loop("", begin, x)
        <body = b (int64 i, bool[1] go, float[1] v) => (bool[1] on, float[1] w, float[1] seen) {
            w = Mul(v, half)  on = Greater(w, one)  seen = Identity(w) }> }""")
    session = open_session(model)
    assert_same_bytes(session.run(None, {"x": np.float32([6])}), [np.float32([0.75]), np.float32([[3], [1.5], [0.75]])])
    assert_same_bytes(session.run(None, {"x": np.float32([1])}), [np.float32([1]), np.zeros((0, 1), np.float32)])


def test_a_refusal_names_nodes_inside_bodies():
    model = parse(
        """g (bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] p) { p = acme.Warp(x) },
        else_branch = b () => (float[2] q) { q = acme.Weft(x) }> }""",
        domains=', "acme": 1',
    )
    with pytest.raises(atc_det.AtcError, match=r"(?s)E21003.*Warp.*'p'.*Weft.*'q'"):
        open_session(model)


def test_a_branch_that_is_not_taken_cannot_fail():
    model = parse("""g (bool c) => (float[?] y) <float[2] w = {1, 2}, int64[1] far = {9}> { y = If(c) <
        then_branch = a () => (float[?] p) { p = Gather(w, far) },
        else_branch = b () => (float[?] q) { q = Neg(w) }> }""")
    session = open_session(model)
    assert_same_bytes(session.run(None, {"c": np.False_}), [np.float32([-1, -2])])
    with pytest.raises(atc_det.AtcError, match=r"E23002.*Gather node 'p'.*out of range"):
        session.run(None, {"c": np.True_})
