"""Work grows linearly with the graph. It is counted in calls; models/benchmark/scaling.py measures the time."""

import cProfile
import pstats

import numpy as np
import onnx_ir as ir
import pytest
from onnx_ir.passes import common

import atc_det
from atc_det.passes.support.names import make_names_unique
from models.large_graphs import FEEDS, GRAPHS
from tests.support import assert_same_bytes, compile_model, onnx_runtime, open_session, parse

STEP = 48


def calls(model, folder):
    with cProfile.Profile() as profile:
        atc_det.InferenceSession(compile_model(model, folder), 1).run(None, FEEDS)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", GRAPHS)
def test_each_node_costs_as_much_as_the_last(name, tmp_path):
    results = open_session(small := GRAPHS[name](12)).run(None, FEEDS)
    for node in small.graph.node:
        node.ClearField("name")  # ONNX Runtime refuses equal ones.
    for ours, theirs in zip(results, onnx_runtime(small, FEEDS), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    first, second, third = (calls(GRAPHS[name](STEP * times), tmp_path) for times in (1, 2, 3))
    assert third - second < 1.01 * (second - first)


@pytest.mark.parametrize("name", ["chain", "reversed_order", "wide_sum", "reshapes"])
def test_no_recursion_follows_a_chain(name):
    model = GRAPHS[name](1200)
    assert_same_bytes(open_session(model).run(None, FEEDS), onnx_runtime(model, FEEDS))


@pytest.mark.parametrize("name", ["equal_names", "branches"])
def test_names_are_those_that_onnx_ir_would_choose(name):
    def named_by(rename):
        model = ir.serde.deserialize_model(GRAPHS[name](12))
        for value in (value for node in model.graph for value in node.outputs):
            value.name = "t"
        rename(model)
        return ir.serde.serialize_model(model)

    assert named_by(make_names_unique) == named_by(common.NameFixPass())


def test_a_nameless_node_is_not_given_another_nodes_name():
    model = parse("g (float[4, 4] x) => (float[4, 4] y) { [y] t = Neg(x)  y = Neg(t) }")
    assert_same_bytes(open_session(model, level=0).run(None, FEEDS), [FEEDS["x"]])
