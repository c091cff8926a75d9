"""Release 1's Python names, with their keywords and results."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import atc_det
from tests.support import assert_same_bytes

LEVEL_2 = {"deterministic": 1, "deterministic_level": 2}
Y = np.array([[0, 6, 12], [0, 0, 0], [2, 3, 4], [4, 3, 2]], np.float32)
DIGEST = "b5f612d88ce4b8aa12fd29af0dc107a82a675e1c36156dbe41a492bb08922dc2"


def feeds():
    return {"x": np.load("x.npy")}


def test_the_package():
    names = {"AtcError", "InferenceSession", "__version__", "backend", "compare", "compile", "run_files", "verify"}
    assert names <= set(atc_det.__all__) and isinstance(atc_det.__version__, str)
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.InferenceSession("absent.om")
    assert caught.value.code == "E20001" and "absent.om" in caught.value.message


def test_compile_returns_what_it_wrote():
    assert atc_det.compile("m.onnx", "a/b").samefile("a/b.om")
    assert atc_det.compile(model=Path("m.onnx"), output=Path("c.om")).samefile("c.om")
    assert atc_det.compile(mode=1, om="m.om", json="m.json").samefile("m.json")
    assert atc_det.compile("m.onnx", mode=3).samefile("check_result.json")


@pytest.mark.parametrize(
    ("values", "strings"),
    [
        ({"input_shape": {"x": [None, 3, (1, 8), -1]}}, {"input_shape": "x:-1,3,1~8,-1"}),
        ({"input_shape_range": {"x": [(1, 8), 3, 4, -1]}}, {"input_shape_range": "x:[1~8,3,4,-1]"}),
        (
            {"input_shape": {"x": [-1, 3, 4, 4]}, "dynamic_batch_size": [1, 2]},
            {"input_shape": "x:-1,3,4,4", "dynamic_batch_size": "1,2"},
        ),
        (
            {"input_shape": {"x": [1, 3, -1, -1]}, "dynamic_image_size": [(4, 4), (8, 6)]},
            {"input_shape": "x:1,3,-1,-1", "dynamic_image_size": "4,4;8,6"},
        ),
        (
            {"input_shape": {"x": [-1, 3, 4, -1]}, "dynamic_dims": [(1, 4), (2, 6)]},
            {"input_shape": "x:-1,3,4,-1", "dynamic_dims": "1,4;2,6"},
        ),
        ({"out_nodes": ["y"], "input_fp16_nodes": ["x"]}, {"out_nodes": "y", "input_fp16_nodes": "x"}),
        ({"output_type": {"y:0": "FP16"}, "seed": 3}, {"output_type": "y:0:FP16", "seed": "3"}),
    ],
)
def test_python_values_mean_what_the_strings_do(values, strings):
    plain, first, second = (atc_det.compile("image.onnx", **each).read_bytes() for each in ({}, values, strings))
    assert plain != first == second


def test_a_session():
    path = atc_det.compile("m.onnx", input_shape="x:1~4,3", seed=5, **LEVEL_2)
    session = atc_det.InferenceSession(path=path, threads=2)
    assert (session.level, session.numerics, session.seed, session.is_random, session.threads) == (2, 1, 5, False, 2)
    assert len(session.sha256) == 64
    (x,), (y,) = session.get_inputs(), session.get_outputs()
    assert (x.name, x.type, x.shape[1:], y.name, y.type) == ("x", "tensor(float)", [3], "y", "tensor(float)")
    assert session.shape_limits.allows({"x": (4, 3)}) and not session.shape_limits.allows({"x": (5, 3)})
    assert (session.shape_limits.ranges, session.shape_limits.profiles) == ({"x": ((1, 4), (3, 3))}, ())
    assert_same_bytes(session.run(None, feeds()), [Y])
    assert_same_bytes(session.run(output_names=["y"], input_feed=feeds()), [Y])
    assert_same_bytes(pickle.loads(pickle.dumps(session)).run(None, feeds()), [Y])


def test_random_numbers():
    session = atc_det.InferenceSession(atc_det.compile("noisy.onnx", **LEVEL_2), 1)
    (y,) = session.run(None, feeds(), seed=7, stream=1, sample_ids=[4, 5, 6, 9])
    assert session.is_random and y[3].tobytes().hex() == "e27d263f34f5c93e9c00fc3e"
    assert_same_bytes(session.run(None, feeds(), 7, 1, [4, 5, 6, 9]), [y])


def test_the_backend():
    model, x = onnx.load("m.onnx"), np.load("x.npy")
    assert_same_bytes(atc_det.backend.prepare(model, "CPU", threads=1, **LEVEL_2).run([x]), [Y])
    assert_same_bytes(atc_det.backend.run_model(model, {"x": x}, deterministic_level=0), [Y])
    assert_same_bytes(atc_det.backend.run_node(model.graph.node[1], [Y - 3], opset_version=20), [(Y - 3).clip(0)])
    assert atc_det.backend.supports_device("CPU") and not atc_det.backend.supports_device("CUDA")


def test_run_files():
    assert atc_det.run_files("m.om", "x.npy", "first").digest == DIGEST
    assert_same_bytes(np.load("first/y.npy"), Y)
    np.load("x.npy").tofile("x.bin")
    receipt = atc_det.run_files(
        artifact="m.om",
        input="x.bin",
        output="second",
        outfmt="BIN",
        input_shape="x:-1,3",
        batch_size=3,
        batch_axis="x:0",
        jobs=0,
        scheduler=None,
        threads=1,
        receipt="r.json",
        seed=1,
        stream=2,
        sample_ids=[4, 5, 6, 7],
    )
    assert receipt.digest == DIGEST and Path("second/y.bin").read_bytes() == Y.tobytes() and Path("r.json").exists()


def test_verify():
    result = atc_det.verify(
        artifact="m.om", feeds=feeds(), checks="repeats,batch_size", skip="repeats", batch_axis="0", seed=1, threads=1
    )
    assert result and result.passed and result.document["passed"] and "batch_size" in str(result)
    assert (result.checks["batch_size"].status, result.checks["repeats"].status) == ("held", "not_tried")
    result = atc_det.verify(atc_det.compile("mixer.onnx", **LEVEL_2), "x.npy", checks=["batch_size"])
    assert not result and not result.passed and result.checks["batch_size"].status == "failed"


def test_compare():
    same = atc_det.compare(a="m.om", b="m.onnx", feeds=feeds(), seed=1, threads=1)
    assert same and same.passed and same.document["passed"] and same.first_divergence is None
    other = atc_det.compare("m.om", "negated.onnx", "x.npy")
    assert not other and not other.passed and "clamp" in str(other) and "<html" in other.html
    assert other.first_divergence in other.nodes and other.first_divergence.node == "clamp"
    distance = other.outputs[0].distance
    assert (distance.values, distance.differing, distance.non_finite, distance.mismatch) == (12, 12, 0, None)
    assert (distance.max_absolute_error, distance.max_relative_error) == (24, 2)
    assert distance.max_ulp > 0 and distance.relative_l2_error > 1 and distance.cosine_similarity < 0
