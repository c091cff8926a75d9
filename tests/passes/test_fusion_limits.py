"""Fusion never decides whether a model runs."""

import numpy as np
import pytest

from atc_det import AtcError
from atc_det.passes.optimisations import OPTIMISATIONS
from atc_det.runtime import artifact
from atc_det.runtime.kernels.program import REGISTERS
from atc_det.runtime.planning import assembler, evaluation
from tests.support import EXAMPLES, assert_same_bytes, compile_model, open_named, open_session, parse

RANDOM = np.random.default_rng(0)
WIDTH = REGISTERS + 6
# The columns are strided, so each takes a register, and Max leaves all of them alive for Min.
COLUMNS = ", ".join(f"c{index}" for index in range(WIDTH))
SPLIT = f"{COLUMNS} = Split<axis = -1, num_outputs = {WIDTH}>(x)"
SPREAD = f"most = Max({COLUMNS})  least = Min({COLUMNS})  spread = Sub(most, least)"


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture
def unfused(tmp_path):
    switches = tmp_path / "switches.cfg"
    switches.write_text("".join(f"{name}:off\n" for name in OPTIMISATIONS if name.startswith("fuse")))
    return lambda model, level=2: open_session(model, level, fusion_switch_file=switches)


@pytest.mark.parametrize("level", [1, 2])
def test_an_expression_with_more_live_values_than_registers(level):
    model = parse(f"g (float[N, {WIDTH}] x) => (float[N, 1] spread) {{ {SPLIT} {SPREAD} }}")
    session = open_session(model, level)
    for rows in 0, 1, 3, 5000:
        x = normal(rows, WIDTH)
        assert_same_bytes(session.run(None, {"x": x}), [np.ptp(x, axis=1, keepdims=True)])


# Five values alive at once.
CROWD = """a = Abs(t)  b = Neg(t)  c = Floor(t)  d = Ceil(t)  e = Relu(t)
    most = Max(a, b, c, d, e)  least = Min(a, b, c, d, e)  u = Sub(most, least)"""
EPILOGUES = {
    "product": ("StrictMatMul", "t = MatMul(q, k)  {}  y = Neg(u)"),
    "rows": ("StrictSoftmax", "t = Softmax(v)  {}  y = Neg(u)"),
    "scores": ("StrictAttentionBlock", "t = MatMul(q, k)  {}  p = Softmax(u)  y = MatMul(p, v)"),
    "weights": ("StrictAttentionBlock", "s = MatMul(q, k)  t = Softmax(s)  {}  y = MatMul(u, v)"),
    "result": ("StrictAttentionBlock", "s = MatMul(q, k)  p = Softmax(s)  t = MatMul(p, v)  {}  y = Neg(u)"),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_an_epilogue_with_more_live_values_than_registers(name, unfused, tmp_path, monkeypatch):
    op_type, body = EPILOGUES[name]
    model = parse(f"g (float[N, N] q, float[N, N] k, float[N, N] v) => (float[N, N] y) {{ {body.format(CROWD)} }}")
    assert [node.op_type for node in artifact.read(compile_model(model, tmp_path)).graph.nodes] == [op_type]
    feeds = {each: normal(19, 19) for each in "qkv"}
    expected = unfused(model).run(None, feeds)
    monkeypatch.setattr(assembler, "REGISTERS", 4)
    assert_same_bytes(open_session(model).run(None, feeds), expected)


@pytest.mark.parametrize("name", ["convnet", "decoder", "encoder"])
def test_a_model_keeps_its_bytes_when_no_two_formulas_fit_together(name, monkeypatch):
    """This reaches the expressions that operators build for themselves too."""
    refused = []

    def assemble(root, out, leaves):
        if root not in leaves and any(x.formula and x not in leaves for x in root.arguments):
            refused.append(root)
            raise assembler.OutOfRegistersError
        return assembler.assemble(root, out, leaves)

    feeds = dict(np.load(EXAMPLES / f"{name}.npz"))
    expected = open_named(name).run(None, feeds)
    monkeypatch.setattr(evaluation, "assemble", assemble)
    assert_same_bytes(open_named(name).run(None, feeds), expected)
    assert refused


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize(
    ("pads", "own", "shape", "expected"),
    [
        ([2, 1, 2, 1], 0, (0, 3), (2, 3)),
        ([2, 1, 2, 1], 1, (0, 0), (4, 2)),
        ([1, 0, 1, 0], 0, (3, 0), (3, 0)),
        ([2, 1, 2, 1], 0, (3, 0), None),
        ([0, 0, 1, 1], 0, (0, 5), None),
    ],
)
def test_a_pad_merged_over_an_empty_image(group, pads, own, shape, expected, unfused, tmp_path):
    bias = normal(2)
    weights = {"ends": np.int64([0, 0, *pads[:2], 0, 0, *pads[2:]]), "w": normal(2, 2 // group, 3, 3), "b": bias}
    body = f"p = Pad(x, ends)  y = Conv<group = {group}, pads = {[own] * 4}>(p, w, b)"
    model = parse(f"g (float[1, 2, H, W] x) => (float[] y) {{ {body} }}", weights=weights)
    assert len(artifact.read(compile_model(model, tmp_path)).graph.nodes) == 1
    for session in open_session(model), unfused(model):
        if expected:
            only_bias = np.broadcast_to(bias[:, None, None], (1, 2, *expected))
            assert_same_bytes(session.run(None, {"x": normal(1, 2, *shape)}), [only_bias])
        else:
            with pytest.raises(AtcError, match=r"a window of 3 does not fit an axis of [12] and its padding"):
                session.run(None, {"x": normal(1, 2, *shape)})
