"""The benchmark of operators leaves none out, and can tell a wrong result and a new trace."""

import numpy as np
import pytest

import atc_det.runtime.operators  # noqa: F401
from atc_det.passes.expand import EXPANDED
from atc_det.runtime.operators.registry import OPERATORS
from models.benchmark.operator_cases import CASES, case, floats
from models.benchmark.operators import agree, main, measure
from models.benchmark.single_nodes import Dynamic


def test_every_operator_has_a_case():
    """Those of our own domain, which are fusions and variants, are in no source model."""
    declared = {each.op_type for each in OPERATORS.values() if each.domain != "atc_det"}
    assert (declared | EXPANDED) - {each.operator for each in CASES} == set()


def test_each_case_holds_its_operator():
    assert [
        each.call for each in CASES if each.operator not in {node.op_type for node in each.model().graph.node}
    ] == []


def test_a_new_trace_is_counted():
    """An axis of size 1 gets a plan of its own."""
    results = [measure(case("Neg", floats(2, Dynamic(size)))) for size in (1, 5)]
    assert [(result.new_traces, result.agrees) for result in results] == [(1, True), (0, True)]


def test_other_values_shapes_and_types_disagree():
    x = np.float32([1, 2])
    assert [agree(x, y, False) for y in (x + 1e-6, x + 0.1, x[None], np.float64(x))] == [True, False, False, False]
    assert not agree(np.int64([1]), np.int64([2]), False)


def test_an_unknown_operator_is_refused():
    with pytest.raises(SystemExit, match="'Relux'"):
        main("Relux")
