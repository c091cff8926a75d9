"""Compiles and runs models, on atc-det and on ONNX Runtime."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime

import atc_det
from tests.support.graphs import one_node


def level_options(level):
    return {"deterministic": int(level > 0), "deterministic_level": level}


def compile_model(model, folder, level=2, **options):
    source = Path(folder) / "model.onnx"
    source.write_bytes(model.SerializeToString())
    return atc_det.compile(source, Path(folder) / f"level{level}", **level_options(level), **options)


def open_session(model, level=2, threads=2, **options):
    with tempfile.TemporaryDirectory() as folder:
        return atc_det.InferenceSession(compile_model(model, folder, level, **options), threads)


def run_node(op_type, inputs, level=2, threads=2, **options):
    """The node's output, or the list of them if it has several."""
    model, feeds = one_node(op_type, inputs, **options)
    results = open_session(model, level, threads).run(None, feeds)
    return results if len(results) > 1 else results[0]


def onnx_runtime(model, feeds):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source).run(None, feeds)
