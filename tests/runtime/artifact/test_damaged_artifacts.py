"""Artifacts that are cut short, altered, too new or of another kind: each refusal names the cause."""

import dataclasses

import onnx
import pytest

import atc_det
from atc_det.runtime import artifact
from tests.golden.check import DATA
from tests.support import EXAMPLES, compile_model


@pytest.fixture
def path(tmp_path):
    return compile_model(onnx.load(EXAMPLES / "encoder.onnx"), tmp_path)


def refusal(path):
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.InferenceSession(path)
    return str(caught.value)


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


@pytest.mark.parametrize("version", ["format", "numerics"])
def test_a_newer_version_is_refused(path, version):
    loaded = artifact.read(path)
    artifact.write(artifact.Artifact(dataclasses.replace(loaded.manifest, **{version: 99}), loaded.graph), path)
    assert refusal(path).startswith("E22002") and f"{version} version 99" in refusal(path)
