"""Files that are not the model they should be: each refusal names the cause."""

import gzip
import os
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import atc_det
from tests.support import assert_same_bytes, level_options, open_session, parse
from tests.support.command_line import LEVEL_2, assert_refused
from tests.support.processes import python

COMPILE = ["--model=x.onnx", *LEVEL_2]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
X = np.ones(2, np.float32)


def save_with_external_weight(data, dims=(2,), **entries):
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(external("w", dims, **entries))
    Path("x.onnx").write_bytes(model.SerializeToString())
    Path("weights").write_bytes(data)


def external(name, dims, data_type=1, **entries):
    tensor = onnx.TensorProto(name=name, dims=dims, data_type=data_type, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": "weights", **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (b"\xef\xbb\xbf<html>", "web page"),
        (b"\xef\xbb\xbf" + POINTER, "git lfs pull"),
        (b'{"error": "Invalid credentials"}', "server's error message"),
        (gzip.compress(b"model"), "is compressed"),
        (pickle.dumps({}), "another format"),
        (b'\x40\0\0\0\0\0\0\0{"weight":', "another format"),
        (bytes(100), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file(atc, contents, phrase):
    Path("x.onnx").write_bytes(contents)
    assert_refused(atc, COMPILE, "E21001", phrase)


def test_a_file_past_2_gib_is_not_read(tmp_path):
    with (tmp_path / "x.onnx").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(atc_det.AtcError, match=r"E21001.*external data"):
        atc_det.compile(tmp_path / "x.onnx", tmp_path / "x")


def test_a_device_is_not_read(atc):
    assert_refused(atc, ["--model=/dev/zero", "--output=x"], "E21001", "is a device")


def test_a_graph_with_no_output(atc):
    onnx.save(parse("g (float[2] x) => () { y = Neg(x) }"), "x.onnx")
    assert_refused(atc, COMPILE, "E21002", "no output")


@pytest.mark.parametrize("options", [LEVEL_2, ()])
@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, b)  b = Neg(a)  y = Neg(b)",
        "a = Add(x, a)  y = Neg(a)",
        "a = If(c) <then_branch = t () => (float[2] p) { p = Neg(y) }, else_branch = e () => (float[2] q) "
        "{ q = Neg(x) }>  y = Neg(a)",
    ],
    ids=["two nodes", "one node", "through a branch"],
)
def test_a_cycle_is_traced(atc, body, options):
    onnx.save(parse(f"g (float[2] x, bool c) => (float[2] y) {{ {body} }}"), "x.onnx")
    assert_refused(atc, ["--model=x.onnx", *options], "E21002", "cycle", "'a'", " -> ")


@pytest.mark.parametrize(
    ("data", "entries", "code", "phrase"),
    [
        (POINTER, {}, "E20001", "git lfs pull"),
        (b"<!DOCTYPE html><html>", {}, "E20001", "web page"),
        (b"", {}, "E20001", "too short"),
        (X.tobytes(), {"offset": 4}, "E20001", "too short"),
        (X.tobytes(), {"dims": [1 << 60]}, "E20001", "too short"),
        (X.tobytes(), {"location": "absent"}, "E20001", "'absent' is missing"),
        (X.tobytes(), {"location": "."}, "E20001", "is not a file"),
        (X.tobytes(), {"location": "a/../../weights"}, "E21002", "outside the model's folder"),
        (X.tobytes(), {"offset": -4}, "E21002", ""),
        (X.tobytes(), {"offset": "many"}, "E21002", ""),
        (X.tobytes(), {"length": 4}, "E21002", "does not fit"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_faulty_external_data(atc, data, entries, code, phrase):
    save_with_external_weight(data, **entries)
    assert_refused(atc, COMPILE, code, phrase)


def test_a_pipe_as_external_data_is_not_waited_for(atc):
    save_with_external_weight(b"", location="pipe")
    os.mkfifo("pipe")
    assert_refused(atc, COMPILE, "E20001", "is not a file")


@pytest.mark.parametrize("place", ["a Constant", "a branch", "a function's default"])
def test_no_place_in_a_model_may_name_outside_data(atc, place):
    model, tensor = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), external("w", [2], location="../weights")
    if place == "a Constant":
        model.graph.node.append(helper.make_node("Constant", [], ["w"], value=tensor))
    elif place == "a branch":
        arm = helper.make_graph([], "arm", [], [helper.make_empty_tensor_value_info("w")], [tensor])
        model.graph.node.append(helper.make_node("If", ["x"], ["z"], then_branch=arm, else_branch=arm))
    else:
        model.functions.add(name="F", domain="local").attribute_proto.append(helper.make_attribute("value", tensor))
    Path("x.onnx").write_bytes(model.SerializeToString())
    assert_refused(atc, COMPILE, "E21002", "outside the model's folder")


def test_packed_external_weights(atc):
    steps = np.array([-8, 7, 3], ml_dtypes.int4)
    model = parse("g (float s) => (float[3] y) { y = DequantizeLinear(w, s) }", opset=21)
    model.graph.initializer.append(external("w", [3], onnx.TensorProto.INT4, offset=1))
    Path("x.onnx").write_bytes(model.SerializeToString())
    Path("weights").write_bytes(b"\0" + numpy_helper.from_array(steps).raw_data)
    session = atc_det.InferenceSession(atc_det.compile("x.onnx", **level_options(2)))
    assert_same_bytes(session.run(None, {"s": np.float32(1)}), [steps.astype(np.float32)])


@pytest.mark.parametrize("is_one_file", [True, False])
def test_more_external_tensors_than_descriptors(tmp_path, is_one_file):
    weights = {f"w{index}": np.full(2, index, np.float32) for index in range(100)}
    model = parse(f"g (float[2] x) => (float[2] y) {{ y = Sum(x, {', '.join(weights)}) }}", weights=weights)
    path = tmp_path / "x.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, all_tensors_to_one_file=is_one_file)
    script = (
        "import atc_det, resource as r, sys; r.setrlimit(r.RLIMIT_NOFILE, (50, 50)); atc_det.compile(*sys.argv[1:])"
    )
    python("-c", script, path, tmp_path / "x")
    assert_same_bytes(atc_det.InferenceSession(tmp_path / "x.om").run(None, {"x": X}), [X + 4950])


@pytest.mark.parametrize(
    ("declared", "operator"), [("int64", "Neg"), ("float16", "Exp"), ("double", "Exp"), ("float", "SequenceConstruct")]
)
def test_an_output_of_another_type_than_it_declares(atc, declared, operator):
    onnx.save(parse(f"g (float[2] x) => ({declared}[2] y) {{ y = {operator}(x) }}"), "x.onnx")
    assert_refused(atc, COMPILE, "E21002", f"'y' is declared tensor({declared})")


@pytest.mark.parametrize("stale", ["float16", "double", "int64", "string"])
def test_a_stale_record_of_a_type_changes_no_bit(stale):
    body = "{ t = Div(x, three)  u = Identity(t)  y = Neg(u) }"
    model = parse(f"g (float[2] x) => (float[2] y) <{stale}[2] t, float three = {{3}}> {body}")
    assert_same_bytes(open_session(model).run(None, {"x": X}), [-X / 3])
