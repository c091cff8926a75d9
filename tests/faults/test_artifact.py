"""The .om file, as docs/artifact.md specifies it."""

import dataclasses
import json
import shutil
import zipfile
import zlib

import numpy as np
import onnx
import pytest

import atc_det
from atc_det.runtime import artifact
from tests.golden.check import DATA
from tests.processes import python
from tests.support import EXAMPLES, assert_same_bytes, compile_model


@pytest.fixture
def path(tmp_path):
    return compile_model(onnx.load(EXAMPLES / "encoder.onnx"), tmp_path)


def refusal(path):
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.InferenceSession(path)
    return str(caught.value)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_compiling_twice_gives_the_same_file(level, tmp_path):
    for seed, name in enumerate(["here", "elsewhere"]):
        source = shutil.copy(EXAMPLES / "encoder.onnx", tmp_path / f"{name}.onnx")
        options = f"--deterministic={int(level > 0)}", f"--deterministic_level={level}"
        python("-m", "atc_det", f"--model={source}", *options, cwd=tmp_path, PYTHONHASHSEED=str(seed))
    assert (tmp_path / "here.om").read_bytes() == (tmp_path / "elsewhere.om").read_bytes()


def test_a_stranger_can_read_a_weight(path):
    contents = path.read_bytes()
    assert contents.endswith(b"atc-det crc32 %08x" % zlib.crc32(contents[:-8]))
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["manifest.json", "graph.json", "outline.json", "data.bin"]
        entry, data = json.loads(archive.read("graph.json"))["constants"]["up"], archive.read("data.bin")
    assert contents.index(data) % 4096 == 0 and entry["offset"] % 64 == 0
    assert (entry["layout"], entry["axes"], entry["shape"]) == ("panels16", [1, 0], [48, 300])
    panels = np.frombuffer(data, "<f4", 19 * 48 * 16, entry["offset"]).reshape(19, 48, 16)
    (source,) = (tensor for tensor in onnx.load(EXAMPLES / "encoder.onnx").graph.initializer if tensor.name == "up")
    assert_same_bytes(np.hstack(list(panels))[:, :300], onnx.numpy_helper.to_array(source))


def test_damage_is_refused(path):
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in whole[:middle], whole[:-1], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]:
        path.write_bytes(damaged)
        assert refusal(path).startswith("E22001") and "truncated or altered" in refusal(path)


def test_any_cut_and_any_flipped_byte_is_refused_as_damage(tmp_path):
    whole, path = (DATA / "opset8.om").read_bytes(), tmp_path / "x.om"
    for place in (*range(1, 60), *range(60, len(whole), 97), *range(len(whole) - 30, len(whole))):
        for damaged in whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :], whole + b"\n":
            path.write_bytes(damaged)
            assert "truncated or altered" in refusal(path)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"IMOD" + bytes(300), "Ascend"),
        (b"", "is empty"),
        ((EXAMPLES / "encoder.onnx").read_bytes(), "not an atc-det artifact"),
        ((EXAMPLES / "encoder.npz").read_bytes(), "not an atc-det artifact"),
    ],
    ids=["ascend", "empty", "onnx", "npz"],
)
def test_another_kind_of_file_is_named(contents, words, tmp_path):
    (path := tmp_path / "x.om").write_bytes(contents)
    assert refusal(path).startswith("E22001") and words in refusal(path)


def test_level_0_is_checked_without_numba(tmp_path):
    script = "import sys, atc_det; atc_det.InferenceSession(sys.argv[1]); print('numba' in sys.modules)"
    assert python("-c", script, compile_model(onnx.load(EXAMPLES / "encoder.onnx"), tmp_path, 0)).stdout == "False\n"


@pytest.mark.parametrize("version", ["format", "numerics"])
def test_a_newer_version_is_refused(path, version):
    loaded = artifact.read(path)
    artifact.write(artifact.Artifact(dataclasses.replace(loaded.manifest, **{version: 99}), loaded.graph), path)
    assert refusal(path).startswith("E22002") and f"{version} version 99" in refusal(path)
