"""`atc-det run`."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest

import atc_det
from tests.support import assert_same_bytes, compile_model, parse
from tests.support.command_line import LEVEL_2, assert_refused, files


def test_run_writes_arrays_and_prints_their_digests(atc):
    atc("--model=x.onnx", *LEVEL_2)
    status, out, _ = atc("run", "x.om", "--input", "feeds.npz", "--output", "out", "--threads", "3")
    written = np.load("out/embedding.npy")
    assert status == 0 and out.split()[:2] == [hashlib.sha256(written.tobytes()).hexdigest(), "embedding"]
    assert_same_bytes([written], atc_det.InferenceSession("x.om").run(None, dict(np.load("feeds.npz"))))


def test_output_names_stay_text(atc):
    names = ["../up", "/root", "a/b", "a_b", "A_B", "\x1b[31m", "é" * 300]
    model = parse(f"g (float[2] x) => ({', '.join(f'float[2] y{i}' for i in range(7))}) {{}}")
    for index, (name, output) in enumerate(zip(names, model.graph.output, strict=True)):
        output.name = name
        model.graph.node.append(onnx.helper.make_node("LeakyRelu", ["x"], [name], alpha=float(index)))
    np.save("x.npy", np.float32([-1, -1]))
    path, before = compile_model(model, "."), set(files())
    status, out, _ = atc("run", path, "--input=x.npy", "--output=out")
    written = set(files()) - before
    assert status == 0 and "\x1b" not in out + atc("inspect", path).out
    assert {file.parent for file in written} == {Path("out")}
    assert sorted(-np.load(file)[0] for file in written) == list(range(7))


@pytest.mark.parametrize(
    ("change", "code", "phrase"),
    [
        ({"attention_mask": None}, "E23001", "'attention_mask' is missing"),
        ({"mask": np.ones(1)}, "E23001", "'mask' is not an input"),
        ({"input_ids": np.full((8, 21), "a")}, "E23001", "holds text"),
        ({"input_ids": np.ones(21, np.int64)}, "E23001", "shape [21]"),
        ({"input_ids": np.array([{}])}, "E23001", "pickled"),
        ({"input_ids": np.full((8, 21), 100)}, "E23002", "out of range"),
    ],
)
def test_wrong_feeds(atc, change, code, phrase):
    atc("--model=x.onnx", *LEVEL_2)
    np.savez("bad.npz", **{name: v for name, v in (dict(np.load("feeds.npz")) | change).items() if v is not None})
    assert_refused(atc, ["run", "x.om", "--input=bad.npz", "--output=out"], code, phrase)


def test_feeds_that_disagree_on_a_dimension_get_a_warning_and_then_the_error(atc):
    atc("--model=x.onnx", *LEVEL_2)
    np.savez("bad.npz", **dict(np.load("feeds.npz")) | {"input_ids": np.ones((8, 20), np.int64)})
    status, _, err = atc("run", "x.om", "--input=bad.npz", "--output=out")
    warning, error = err.splitlines()
    assert status == 255 and "'tokens'" in warning and error.startswith("E23002: ") and "do not broadcast" in error
    assert not Path("out").exists()
