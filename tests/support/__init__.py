"""Builds small models, runs them, and compares results by their bytes."""

import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from onnx import helper, numpy_helper

import atc_det
from models.fetch import real_model

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "models" / "examples"


def level_options(level):
    return {"deterministic": int(level > 0), "deterministic_level": level}


def parse(text, opset=20, weights=None, domains=""):
    """A model from a graph in ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{domains}]>\n{text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
    return model


def one_node(op_type, inputs, weights=(), outputs=1, opset=22, **attributes):
    """A model of one node with open shapes, and its feeds.

    `inputs` lists arrays, or None for an omitted input. Those at the indices in `weights` become initializers.
    """
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    arrays = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    feeds = {name: array for name, array in arrays.items() if int(name[1:]) not in weights}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
            for name, array in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feeds],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feeds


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


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected.astype(np.float64))


def assert_same_bytes(actual, expected):
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same_bytes(*pair)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        as_bytes = (np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, -1) for array in (actual, expected))
        wrong = np.flatnonzero(np.not_equal(*as_bytes).any(axis=1))
        raise AssertionError(
            f"{len(wrong)} of {actual.size} elements differ; "
            f"at {wrong[0]}: {actual.flat[wrong[0]]!r}, not {expected.flat[wrong[0]]!r}"
        )


def rows(feeds, index):
    return {name: array[index] for name, array in feeds.items()}


def give_up_download(what, error):
    """Skips the test, except in CI, where a skip would hide that it never runs."""
    if os.environ.get("CI"):
        pytest.fail(f"cannot download {what}: {error}")
    pytest.skip(f"cannot download {what}")


@cache
def _download_error(name):
    """Cached, so that only the first test waits for the retries."""
    try:
        real_model(name)
    except LocalEntryNotFoundError as error:
        return error
    return None


def named_model(name):
    """The path and the feeds of an example or of a real model."""
    if (path := EXAMPLES / f"{name}.onnx").exists():
        return path, dict(np.load(path.with_suffix(".npz")))
    if error := _download_error(name):
        give_up_download(f"the model {name}", error)
    return real_model(name)


def open_named(name, level=2, threads=2, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = atc_det.compile(named_model(name)[0], Path(folder) / name, **level_options(level), **options)
        return atc_det.InferenceSession(path, threads)


def large(*names):
    return [pytest.param(name, marks=pytest.mark.large) for name in names]
