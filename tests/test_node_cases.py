"""ONNX's own node tests: each is right or refused, and enough are right."""

import re
import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import atc_det
from tests.support import level_options

# No honest runtime passes these: they expect NumPy's random numbers, or digits that their own formulas lose.
LEFT_OUT = re.compile(
    r"test_(bernoulli.*|training_dropout(_default)?(_mask)?|.*small_log_probability.*expanded.*|dft_inverse(_opset19)?)"
)


@cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        return [case for case in collect_testcases(None) if not LEFT_OUT.fullmatch(case.name)]


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def flat(values):
    """ONNX's comparison fails on a scalar in a sequence, so a sequence becomes its length and its items."""
    return [x for value in values for x in ([np.array(len(value)), *value] if isinstance(value, list) else [value])]


def outcome(case, level):
    try:
        prepared = atc_det.backend.prepare(case.model, threads=1, log="null", **level_options(level))
    except atc_det.AtcError as error:
        if error.code != "E21003":
            raise
        return f"refused: {error}"
    for inputs, expected in case.data_sets:
        actual = prepared.run(plain(list(inputs)))
        Runner.assert_similar_outputs(flat(plain(list(expected))), flat(actual), case.rtol, case.atol)
    return "right"


@pytest.mark.parametrize(("level", "share"), [(1, 0.85), (2, 0.80)])
def test_node_cases(level, share):
    right, wrong = 0, {}
    for case in cases():
        try:
            right += outcome(case, level) == "right"
        except Exception as error:
            wrong[case.name] = repr(error)[:300]
    print(f"level {level}: {right} of {len(cases())} right")
    assert not wrong
    assert right >= share * len(cases())
