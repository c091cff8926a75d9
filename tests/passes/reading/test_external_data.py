"""Weights in files of their own: beside the model, behind a Hugging Face cache's links, and past 2 GB."""

import numpy as np
import onnx
import pytest

import atc_det
from atc_det.commands.main import main
from tests.support import EXAMPLES, assert_same_bytes, level_options, open_named, parse

FEEDS = dict(np.load(EXAMPLES / "encoder.npz"))


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "snapshot" / "model.onnx"
    path.parent.mkdir()
    onnx.save(onnx.load(EXAMPLES / "encoder.onnx"), path, save_as_external_data=True, location="weights")
    return path


def refusal(source):
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.compile(source, source.with_suffix(".om"))
    return str(caught.value)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("is_linked", [False, True])
def test_the_artifact_holds_the_external_weights(source, level, is_linked, tmp_path, monkeypatch):
    if is_linked:
        (tmp_path / "blobs").mkdir()
        for number, file in enumerate(list(source.parent.iterdir())):
            file.rename(tmp_path / "blobs" / str(number))
            file.symlink_to(f"../blobs/{number}")
    monkeypatch.chdir(source.parent)
    path = atc_det.compile("model.onnx", tmp_path / "x", **level_options(level))
    source.with_name("weights").unlink()
    assert_same_bytes(atc_det.InferenceSession(path, 2).run(None, FEEDS), open_named("encoder", level).run(None, FEEDS))


def test_missing_and_short_data(source):
    weights = source.with_name("weights")
    weights.write_bytes(weights.read_bytes()[:-100])
    assert refusal(source).startswith("E20001") and "too short" in refusal(source)
    weights.unlink()
    assert refusal(source).startswith("E20001") and "weights" in refusal(source)


@pytest.mark.parametrize("way", ["dots", "absolute", "link"])
def test_data_outside_the_models_folder_is_refused(source, way, tmp_path):
    outside = source.with_name("weights").rename(tmp_path / "outside")
    source.with_name("weights").symlink_to(outside)
    model = onnx.load(source, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"dots": "../outside", "absolute": str(outside), "link": "weights"}[way]
    source.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(source)


@pytest.mark.large
@pytest.mark.parametrize("level", [0, 2])
def test_a_model_past_2_gb(level, tmp_path):
    size = 17_000  # Each of the two matrices is 1.16 GB.
    model = parse(f"g (float[1, {size}] x) => (float[1, {size}] y) {{ h = MatMul(x, a)  y = MatMul(h, b) }}")
    weights = np.memmap(tmp_path / "weights", np.float32, "w+", shape=(2, size, size))
    weights[0, np.arange(size), np.arange(size)[::-1]], weights[1, np.arange(size), np.arange(size)] = 1.1, 3.3
    weights.flush()
    for index, name in enumerate("ab"):
        tensor = model.graph.initializer.add(
            name=name, data_type=1, dims=[size, size], data_location=onnx.TensorProto.EXTERNAL
        )
        for key, value in {"location": "weights", "offset": index * size * size * 4, "length": size * size * 4}.items():
            tensor.external_data.add(key=key, value=str(value))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    path, x = (
        atc_det.compile(tmp_path / "model.onnx", tmp_path / "x", **level_options(level)),
        np.arange(size, dtype="f4"),
    )
    assert path.stat().st_size > 2**31
    assert_same_bytes(
        atc_det.InferenceSession(path).run(None, {"x": x[None]}), [x[None, ::-1] * np.float32(1.1) * np.float32(3.3)]
    )
    assert main(["inspect", str(path), f"--onnx={tmp_path / 'graph.onnx'}"]) == 0
    onnx.checker.check_model(tmp_path / "graph.onnx")
    for file in tmp_path.iterdir():
        file.unlink()
