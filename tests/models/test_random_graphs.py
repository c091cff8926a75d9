"""On random graphs, level 2 is close to ONNX Runtime and equal to itself.

For more seeds than the default: ATC_DET_RANDOM_GRAPHS=1000 pytest tests/models/test_random_graphs.py
"""

import os

import numpy as np
import pytest

import atc_det
from atc_det.runtime import artifact
from atc_det.runtime.execution.delegation import open_file
from atc_det.runtime.packing import PackedWeight
from tests.models.random_graphs import BATCH, RandomGraph
from tests.support import assert_same_bytes, compile_model, rows
from tests.support.optimisations import plain_session

DEFAULT_COUNT = 30
# Of an output's largest element, or of 1. Both sides round in float32 through up to a hundred nodes.
TOLERANCE = 1e-4


@pytest.mark.parametrize("seed", range(int(os.environ.get("ATC_DET_RANDOM_GRAPHS", DEFAULT_COUNT))))
def test_a_random_graph(seed, tmp_path):
    graph = RandomGraph(seed)
    model, feeds = graph.model(), graph.feeds
    path = compile_model(model, tmp_path)
    session = atc_det.InferenceSession(path, threads=1)
    results = session.run(None, feeds)

    # Unoptimised, since some of its own fusions are wrong.
    peer = open_file(model.SerializeToString(), threads=1, optimise=False).run(None, feeds)
    for actual, expected in zip(results, peer, strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(actual, expected, 0, TOLERANCE * max(abs(expected).max(), 1), strict=True)

    assert_same_bytes(plain_session(graph.model(is_open=False)).run(None, feeds), results)
    assert_same_bytes(atc_det.InferenceSession(path, threads=3).run(None, feeds), results)
    for chosen in [seed % BATCH], graph.random.integers(BATCH, size=graph.pick(2, 7, 13)), []:
        assert_same_bytes(session.run(None, rows(feeds, chosen)), [result[chosen] for result in results])


def test_the_default_seeds_reach_every_optimisation(tmp_path):
    missing = {"StrictAttentionBlock", "StrictElementwise", "StrictStandardise", "epilogue", PackedWeight}
    for seed in range(DEFAULT_COUNT):
        graph = artifact.read(compile_model(RandomGraph(seed).model(), tmp_path)).graph
        missing -= {mark for node in graph.nodes for mark in (node.op_type, *node.attributes)}
        missing -= set(map(type, graph.constants.values()))
        if not missing:
            break
    assert not missing
