"""InferenceSession: its feeds, its results and its threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import atc_det
from tests.support import EXAMPLES, assert_same_bytes, compile_model, open_session, rows
from tests.support.processes import holds_in_a_child, python

MODEL, FEEDS = onnx.load(EXAMPLES / "convnet.onnx"), dict(np.load(EXAMPLES / "convnet.npz"))


@pytest.fixture(scope="module")
def session():
    return open_session(MODEL)


def test_inputs_and_outputs_are_described_as_in_onnx_runtime(session):
    (image,), (probabilities,) = session.get_inputs(), session.get_outputs()
    assert (image.name, image.type, image.shape) == ("image", "tensor(float)", ["batch", 3, "height", "width"])
    assert (probabilities.name, probabilities.shape) == ("probabilities", ["batch", 10])


def test_results_belong_to_the_caller(session):
    (first,) = session.run(["probabilities"], FEEDS)
    kept = first.copy()
    session.run(None, {"image": -FEEDS["image"]})
    assert_same_bytes(first, kept)
    first[:] = 0
    assert_same_bytes(session.run(None, FEEDS), [kept])


def test_concurrent_calls(session):
    batches = [rows(FEEDS, np.arange(size) % 4) for size in range(1, 9)] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda feeds: session.run(None, feeds), batches))
    assert_same_bytes(results, [session.run(None, feeds) for feeds in batches])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_the_same_bytes(session):
    expected = session.run(None, FEEDS)[0].tobytes()
    assert holds_in_a_child(lambda: session.run(None, FEEDS)[0].tobytes() == expected)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda session: session.run(["absent"], FEEDS), "E10016"),
        (lambda session: session.run(None, [FEEDS]), "E23001"),
        (lambda session: session.run(None, {"image": FEEDS["image"].tolist()}), "E23001"),
        (lambda session: session.run(None, {"image": FEEDS["image"][:, :2]}), "E23001"),
        (lambda session: session.run(None, FEEDS, seed=-1), "E10001"),
        (lambda session: atc_det.InferenceSession("x.om", threads=0), "E10001"),
        (lambda session: open_session(MODEL, level=0).run(None, FEEDS, stream=1), "E10001"),
    ],
)
def test_wrong_arguments(session, call, code):
    with pytest.raises(atc_det.AtcError) as caught:
        call(session)
    assert caught.value.code == code


def test_running_loads_neither_onnx_nor_onnx_runtime(tmp_path):
    script = (
        "import sys, numpy, atc_det; atc_det.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])));"
        "print({'onnx', 'onnxruntime'} & set(sys.modules))"
    )
    assert python("-c", script, compile_model(MODEL, tmp_path), EXAMPLES / "convnet.npz").stdout == "set()\n"
