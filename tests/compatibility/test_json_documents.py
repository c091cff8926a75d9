"""Release 1's JSON documents. Later releases may add keys, but these keep their place and their type."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import atc_det
from tests.compatibility.test_python_names import DIGEST, LEVEL_2


def assert_fits(found, pattern, place="document"):
    """A dict needs its keys and a list its first entries. A type needs an instance of it."""
    if isinstance(pattern, dict):
        for key, inner in pattern.items():
            assert key in found, f"{place} lacks {key}"
            assert_fits(found[key], inner, f"{place}.{key}")
    elif isinstance(pattern, list):
        assert isinstance(found, list) and len(found) >= len(pattern), f"{place} is {found!r}"
        for index, inner in enumerate(pattern):
            assert_fits(found[index], inner, f"{place}[{index}]")
    elif isinstance(pattern, type):
        assert type(found) is pattern, f"{place} is {found!r}"
    else:
        assert (type(found), found) == (type(pattern), pattern), f"{place} is {found!r}"


@pytest.fixture
def printed(atc):
    return lambda line: json.loads(atc(*line.split(), "--json").out)


def read(path):
    return json.loads(Path(path).read_text())


ERROR = {"code": "E21003", "message": str}
VALUE = {"name": str, "type": "tensor(float)", "shape": list}
RECORDED_OPTIONS = {
    "framework": 5,
    "soc_version": None,
    "deterministic": 1,
    "deterministic_level": 2,
    "seed": None,
    "input_shape": None,
    "input_shape_range": None,
    "dynamic_batch_size": None,
    "dynamic_image_size": None,
    "dynamic_dims": None,
    "input_format": None,
    "out_nodes": None,
    "output_type": None,
    "input_fp16_nodes": None,
    "insert_op_conf": None,
    "fusion_switch_file": None,
}
MANIFEST = {
    "producer": str,
    "format": 1,
    "numerics": 1,
    "level": 2,
    "source_sha256": str,
    "opsets": {"": 20},
    "options": RECORDED_OPTIONS,
}
OUTLINE = {
    "inputs": [VALUE],
    "outputs": [VALUE],
    "constants": [VALUE],
    "nodes": [{"name": "times", "op_type": "MatMul", "domain": "", "inputs": ["x"], "outputs": ["h"], "graphs": dict}],
}
PROMISES = "threads", "batch", "padding", "order", "processor", "compilation", "release"
PROMISE = {"holds": True, "status": "holds", "independent_of": str, "reason": None, "caveats": list}
SIZES = "file_bytes", "weights", "weight_elements", "weight_bytes", "nodes", "nested_nodes", "delegated_nodes"
INSPECTION = MANIFEST | {
    "schema_version": 1,
    "sha256": str,
    "inputs": [{"name": "x", "type": "tensor(float)", "dtype": "float32", "shape": ["N", 3]}],
    "outputs": [{"name": "y", "type": "tensor(float)", "dtype": "float32", "shape": ["N", 3]}],
    "shape_limits": {"ranges": dict, "profiles": list},
    "sizes": dict.fromkeys(SIZES, int),
    "promises": dict.fromkeys(PROMISES, PROMISE),
    "operators": [
        {
            "id": 0,
            "parent": None,
            "graph": None,
            "domain": "atc_det",
            "op_type": "StrictMatMul",
            "inputs": ["x", str],
            "outputs": ["y"],
            "attributes": dict,
            "sources": ["times", "clamp"],
            "recipe": str,
            "runs_on": "kernel",
        },
        {"id": 1, "parent": 0, "graph": "epilogue"},
    ],
}


def test_the_pattern_notices_a_change():
    for changed in {}, {"a": []}, {"a": [True]}, {"a": [1.0]}, {"a": [2]}:
        with pytest.raises(AssertionError):
            assert_fits(changed, {"a": [1]})


def test_the_members_of_an_artifact():
    with zipfile.ZipFile("m.om") as archive:
        assert archive.namelist() == ["manifest.json", "graph.json", "outline.json", "data.bin"]
        manifest, graph, outline = (json.loads(archive.read(name)) for name in archive.namelist()[:3])
    assert_fits(manifest, MANIFEST)
    assert_fits(outline, OUTLINE)
    node = {"op_type": str, "domain": str, "inputs": list, "outputs": list, "attributes": dict, "sources": list}
    assert_fits(graph, {"inputs": [VALUE], "outputs": [VALUE], "nodes": [node], "constants": dict})
    assert_fits([*graph["constants"].values()], [{"dtype": "float32", "shape": [3, 3], "offset": 0, "layout": str}])


def test_inspect(printed):
    assert_fits(printed("inspect m.om"), INSPECTION)
    atc_det.compile("m.onnx", "ranges", input_shape="x:2~-1,3")
    level_0 = {
        "shape_limits": {"ranges": {"x": [[2, None], [3, 3]]}},
        "promises": {"batch": {"holds": False, "status": "not_made", "reason": str}},
        "operators": [{"op_type": "Model", "runs_on": "onnxruntime"}],
    }
    assert_fits(printed("inspect ranges.om"), level_0)
    atc_det.compile("m.onnx", "profiles", input_shape="x:-1,3", dynamic_batch_size="1,4")
    assert_fits(printed("inspect profiles.om"), {"shape_limits": {"profiles": [{"x": [1, 3]}, {"x": [4, 3]}]}})


def test_mode_1():
    assert_fits(read(atc_det.compile(mode=1, om="m.om", json="a.json")), INSPECTION)
    source = read(atc_det.compile(mode=1, om="m.onnx", json="b.json"))
    assert_fits(source, OUTLINE | {"source_sha256": str, "opsets": {"": 20}})


def test_mode_3(atc):
    report = read(atc_det.compile("m.onnx", mode=3, out_nodes="h", **LEVEL_2))
    nodes = [{"name": "times", "type": "MatMul", "result": "success", "cause": list}, {"result": "unused"}]
    counts = {"total": 2, "pass": 1, "fail": 0}
    assert_fits(report, {"name": "m", "level": 2, "result": "success", "error": None, "op": nodes} | counts)
    level = "--deterministic=1", "--deterministic_level=2"
    assert atc("--model=foreign.onnx", "--mode=3", "--check_report=r.json", *level).status == 255
    failure = {"result": "failed", "error": ERROR, "fail": 1, "op": [{"result": "failed", "cause": [ERROR]}]}
    assert_fits(read("r.json"), failure)


def test_a_receipt(printed):
    atc_det.run_files("m.om", "x.npy", receipt="r.json", batch_size=2, seed=1, stream=2, sample_ids=[4, 5, 6, 7])
    line = {"type": "float32", "shape": [4, 3], "sha256": str}
    settings = {"seed": 1, "stream": 2, "sample_ids": [4], "batch_size": 2, "batch_axes": {"x": 0}, "input_shapes": {}}
    receipt = {
        "atc_det_receipt": 1,
        "producer": str,
        "artifact": atc_det.InferenceSession("m.om").sha256,
        "level": 2,
        "numerics": 1,
        "settings": settings,
        "sources": [{"name": None, "path": "x.npy"}],
        "inputs": {"x": line},
        "outputs": {"y": line},
        "digest": DIGEST,
        "checksum": str,
    }
    assert_fits(read("r.json"), receipt)
    np.save("other.npy", -np.load("x.npy"))
    replay = {
        "schema_version": 1,
        "passed": False,
        "level": 2,
        "differs": ["inputs", "outputs"],
        "differences": [{"what": "inputs", "name": "x", "recorded": str, "replayed": str}],
    }
    assert_fits(printed("verify m.om --receipt=r.json --input=other.npy"), replay)


def test_verify(printed):
    atc_det.compile("mixer.onnx", **LEVEL_2)
    document = printed("verify mixer.om --input=x.npy --checks=repeats,batch_size")
    heading = {"schema_version": 1, "passed": False, "sha256": str, "level": 2, "seed": 0, "generated": False}
    inputs = {"rows": int, "added_rows": int, "feeds": {"x": str}, "input_axes": {"x": 0}, "output_axes": {"y": 0}}
    assert_fits(document, heading | inputs)
    common = {"promised": True, "values": int, "differing": int, "trials": list, "notes": list}
    cause = {"node": "largest", "op_type": "ReduceMax", "output": "top", "reason": str, "exact": True}
    skipped = "process threads concurrent_calls row_position batch_mates right_padding left_padding cached_decoding"
    checks = dict.fromkeys([*skipped.split(), "processor"], common | {"status": "not_tried", "reason": str}) | {
        "repeats": common | {"status": "held", "reason": None, "differing": 0, "failed_trial": None, "cause": None},
        "batch_size": common | {"status": "failed", "max_ulp": int, "failed_trial": str, "cause": cause},
    }
    assert_fits({check["name"]: check for check in document["checks"]}, checks)


def test_compare(printed):
    errors = "max_absolute_error", "max_relative_error", "relative_l2_error", "cosine_similarity"
    counts = {"values": 12, "differing": 12, "max_ulp": int, "non_finite": 0}
    tensor = {"name": "y", "type": str, "equal": False, "mismatch": None} | counts | dict.fromkeys(errors, float)
    comparison = {
        "schema_version": 1,
        "passed": False,
        "seed": 0,
        "generated": False,
        "feeds": {"x": str},
        "a": {"path": "m.om", "level": 2, "exact": True},
        "b": {"path": "negated.onnx", "level": None, "exact": True},
        "outputs": [tensor],
        "nodes": [{"node": "times", "op_type": "MatMul"}, tensor],
        "first_divergence": tensor | {"node": "clamp", "op_type": "Relu"},
        "notes": list,
    }
    assert_fits(printed("compare m.om negated.onnx --input=x.npy"), comparison)


def test_batch(printed):
    document = printed("batch foreign.onnx m.onnx --output=out --deterministic=1 --deterministic_level=2 -j0")
    job = {"model": str, "output": str, "level": 2, "options": RECORDED_OPTIONS, "seconds": float, "notices": list}
    report = {
        "schema": 1,
        "producer": str,
        "seconds": float,
        "counts": {"total": 2, "compiled": 1, "up_to_date": 0, "failed": 1, "not_run": 0},
        "notices": list,
        "jobs": [
            job | {"status": "failed", "source_sha256": None, "sha256": None, "bytes": None, "error": ERROR},
            job | {"status": "compiled", "source_sha256": str, "sha256": str, "bytes": int, "error": None},
        ],
    }
    assert_fits(document, report)
    assert_fits(read("out/batch-report.json"), report)
