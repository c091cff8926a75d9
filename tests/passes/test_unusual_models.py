"""Valid models in spellings that exporters seldom use, and artifacts that would not open."""

import json

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper

import atc_det
from atc_det import AtcError
from atc_det.passes.writing import save
from tests.support import assert_same_bytes, compile_model, level_options, onnx_runtime, open_session, parse

LEVELS = pytest.mark.parametrize("level", [0, 1, 2])

# Softmax's default is the last axis from opset 13 on. Before, it is all the axes but the first.
ZEROS = {"x": np.zeros((1, 2, 2), np.float32)}
SOFTMAX_OF_ZEROS = {11: np.full((1, 2, 2), 0.25, np.float32), 13: np.full((1, 2, 2), 0.5, np.float32)}
IMPORTS = pytest.mark.parametrize(
    "imports",
    [
        [("ai.onnx", 13)],
        [("ai.onnx", 11), ("", 13)],
        [("", 11), ("ai.onnx", 13)],
        [("ai.onnx", 13), ("", 11)],
        [("", 13), ("ai.onnx", 11)],
        [("", 13), ("", 11)],
        [("", 11), ("ai.onnx", 11), ("", 13)],
    ],
    ids=str,
)


def set_imports(importer, imports):
    del importer.opset_import[:]
    importer.opset_import.extend(helper.make_opsetid(*each) for each in imports)


@LEVELS
@IMPORTS
def test_the_last_import_of_the_default_domain_counts(imports, level, caplog):
    model, last = parse("g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }"), imports[-1][1]
    set_imports(model, imports)
    assert_same_bytes(onnx_runtime(model, ZEROS), [SOFTMAX_OF_ZEROS[last]])
    assert_same_bytes(open_session(model, level, log="warning").run(None, ZEROS), [SOFTMAX_OF_ZEROS[last]])
    assert ("the last counts" in caplog.text) == (last == 11)


@LEVELS
@IMPORTS
def test_so_it_does_in_a_function(imports, level):
    function, last = '<domain: "local", opset_import: ["": 1]> F (x) => (y) { y = Softmax(x) }', imports[-1][1]
    main = "g (float[1, 2, 2] x) => (float[1, 2, 2] y, float[1, 2, 2] z) { y = local.F(x)  z = Softmax(x) }"
    model = parse(f"{main} {function}", opset=last, domains=', "local": 1')
    set_imports(model.functions[0], imports)
    assert_same_bytes(open_session(model, level).run(None, ZEROS), [SOFTMAX_OF_ZEROS[last]] * 2)


X, W = np.float32([1, 2]), np.float32([10, 100])
LOOP = "y = Loop(n, , x) <body = b ({}) => (bool more, float[2] r) {{ more = Identity(go)  r = Add(a, w) }}>"
BRANCH = "b (float[2] w) => (float[2] r) { r = Add(x, w) }"
SCAN = "b (float[2] a, float[2] row, float[2] w) => (float[2] r) { s = Add(a, row)  r = Add(s, w) }"
CONTROL_FLOW = {
    "Loop": (LOOP.format("int64 i, bool go, float[2] a, float[2] w"), X + 3 * W),
    "Loop, listed first": (LOOP.format("float[2] w, int64 i, bool go, float[2] a"), X + 3 * W),
    "If": (f"c = Cast<to = 9>(n)  y = If(c) <then_branch = {BRANCH}, else_branch = {BRANCH}>", X + W),
    "Scan": (f"rows = Unsqueeze<axes = [0]>(x)  y = Scan(x, rows) <num_scan_inputs = 1, body = {SCAN}>", 2 * X + W),
}


def with_initializers_in_subgraphs(body, ir_version=3):
    model = parse(f"g (float[2] x, int64 n) => (float[2] y) {{ {body} }}", opset=9)
    model.ir_version = ir_version
    for attribute in model.graph.node[-1].attribute:
        if attribute.HasField("g"):
            attribute.g.initializer.append(numpy_helper.from_array(W, "w"))
    return model


@LEVELS
@pytest.mark.parametrize("ir_version", [3, 8])
@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_a_subgraph_that_lists_an_initializer_among_its_inputs(name, ir_version, level):
    body, expected = CONTROL_FLOW[name]
    session = open_session(with_initializers_in_subgraphs(body, ir_version), level)
    assert_same_bytes(session.run(None, {"x": X, "n": np.array(3)}), [expected])


NAMED_EVERYWHERE = """gQQ (float[nQQ] xQQ, bool c) => (float[nQQ] yQQ) <float[1] wQQ = {2}> {
    [nodeQQ] yQQ = If(c) <
    then_branch = t () => (float[] aQQ) { aQQ = Mul(xQQ, wQQ) },
    else_branch = e () => (float[] z) { z = Neg(xQQ) }> }"""


@LEVELS
def test_names_that_are_not_utf_8_are_escaped(level):
    model = parse(NAMED_EVERYWHERE)
    model.graph.node[0].doc_string = "QQ"
    model = onnx.ModelProto.FromString(model.SerializeToString().replace(b"QQ", b"\xe9\xe8"))
    results = open_session(model, level).run([r"y\xe9\xe8"], {r"x\xe9\xe8": np.float32([1, 3]), "c": np.array(True)})
    assert_same_bytes(results, [np.float32([2, 6])])


UNEQUAL_BRANCHES = """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
    then_branch = t () => (float[2] a, float[2] b) { a = Neg(x)  b = Abs(x) },
    else_branch = e () => (float[2] z) { z = Neg(x) }> }"""
RESERVED_NAME = 'g (float[2] "atc_det.sample_ids") => (float[2] y) { y = Neg("atc_det.sample_ids") }'
RESERVED_OUTPUT = 'g (float[2] x) => (float[2] "atc_det.noise_words") { "atc_det.noise_words" = Neg(x) }'
UNOPENABLE = {
    "unequal branches": (UNEQUAL_BRANCHES, 2, "E21002.*do not fit its then_branch"),
    "a reserved name": (RESERVED_NAME, 1, "E21002.*sample_ids' is reserved"),
    "a reserved name at level 0": (RESERVED_NAME, 0, "E21002.*sample_ids' is reserved"),
    "a reserved output": (RESERVED_OUTPUT, 2, "E21002.*noise_words' is reserved"),
    "an input twice": ("g (float[2] x, float[2] x) => (float[2] y) { y = Neg(x) }", 2, "E21002.*'x' twice"),
    "bfloat16 at level 0": ("g (float[2] x) => (bfloat16[2] y) { y = Cast<to = 16>(x) }", 0, "E23003.*level 1 or 2"),
}


@pytest.mark.parametrize("name", UNOPENABLE)
def test_an_artifact_that_would_not_open_is_not_written(name, tmp_path):
    text, level, message = UNOPENABLE[name]
    earlier = compile_model(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path, level)
    contents, files = earlier.read_bytes(), set(tmp_path.iterdir())
    with pytest.raises(AtcError, match=message):
        compile_model(parse(text), tmp_path, level)
    assert earlier.read_bytes() == contents and set(tmp_path.iterdir()) == files

    report = tmp_path / "report.json"
    with pytest.raises(AtcError, match=message):
        atc_det.compile(tmp_path / "model.onnx", mode=3, check_report=report, **level_options(level))
    assert json.loads(report.read_text())["result"] == "failed"


PARTS, RAMP = ", ".join(f"p{index}" for index in range(300)), np.arange(300, dtype=np.float32)
LARGE_CONSTANTS = {
    "Split": (f"{PARTS} = Split(x, c)  y = Identity(p5)", 20, {"c": np.ones(300, np.int64)}, RAMP[5:6]),
    "SplitToSequence": (
        "s = SplitToSequence(x, c)  y = ConcatFromSequence<axis = 0>(s)",
        20,
        {"c": np.ones(300, np.int32)},
        RAMP,
    ),
    "OneHot": (
        "v = Slice<starts = [2], ends = [4]>(x)  h = OneHot(c, depth, v)  y = Sub(h, two)",
        9,
        {"c": np.ones(300, np.float32), "depth": np.float32(3), "two": np.float32(2)},
        np.tile(np.float32([0, 1, 0]), (300, 1)),
    ),
    "unused": ("y = Neg(x)", 20, {"c": RAMP}, -RAMP),
}


def with_large_constant(name):
    body, opset, weights, expected = LARGE_CONSTANTS[name]
    shape = list(expected.shape)
    return parse(f"g (float[300] x) => (float{shape} y) {{ {body} }}", opset, weights), expected


@LEVELS
@pytest.mark.parametrize("name", LARGE_CONSTANTS)
def test_a_large_constant_that_is_no_weight(name, level):
    model, expected = with_large_constant(name)
    assert_same_bytes(open_session(model, level).run(None, {"x": RAMP}), [expected])


def test_a_model_saved_with_external_data_keeps_its_shape_constants(tmp_path, monkeypatch):
    monkeypatch.setattr(save, "_LARGEST_EMBEDDED", 0)
    model, expected = with_large_constant("Split")
    model.graph.initializer.append(numpy_helper.from_array(RAMP, "weight"))
    save.save(ir.from_proto(model), path := tmp_path / "saved.onnx")
    stored = onnx.load(path, load_external_data=False).graph.initializer
    assert [tensor.name for tensor in stored if tensor.external_data] == ["weight"]
    assert_same_bytes(onnx_runtime(str(path), {"x": RAMP}), [expected])
