"""The .om file, as docs/artifact.md specifies it."""

import json
import shutil
import zipfile
import zlib

import numpy as np
import onnx
import pytest

from tests.support import EXAMPLES, assert_same_bytes, compile_model
from tests.support.processes import python


@pytest.mark.parametrize("level", [0, 1, 2])
def test_compiling_twice_gives_the_same_file(level, tmp_path):
    for seed, name in enumerate(["here", "elsewhere"]):
        source = shutil.copy(EXAMPLES / "encoder.onnx", tmp_path / f"{name}.onnx")
        options = f"--deterministic={int(level > 0)}", f"--deterministic_level={level}"
        python("-m", "atc_det", f"--model={source}", *options, cwd=tmp_path, PYTHONHASHSEED=str(seed))
    assert (tmp_path / "here.om").read_bytes() == (tmp_path / "elsewhere.om").read_bytes()


def test_a_weight_can_be_read_from_the_specification_alone(tmp_path):
    path = compile_model(onnx.load(EXAMPLES / "encoder.onnx"), tmp_path)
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


def test_level_0_is_checked_without_numba(tmp_path):
    script = "import sys, atc_det; atc_det.InferenceSession(sys.argv[1]); print('numba' in sys.modules)"
    assert python("-c", script, compile_model(onnx.load(EXAMPLES / "encoder.onnx"), tmp_path, 0)).stdout == "False\n"
