"""The watcher finds a stray view wherever a plan has one, and none in correct plans."""

import numpy as np
import pytest

from atc_det.runtime.operators import shapes
from atc_det.runtime.planning.sizes import is_symbolic
from atc_det.runtime.planning.tensor import Tensor
from tests.fuzz.targets import Skipped
from tests.fuzz.watcher import StrayView, watched_views
from tests.golden.check import committed_digests, differing_outputs
from tests.runtime.execution.test_loops import BODIES, loop_feeds, loop_model
from tests.support import open_session, parse
from tests.support.arrays import normal


@pytest.mark.parametrize("case", committed_digests())
def test_a_golden_case_has_no_stray_view(case):
    with watched_views():
        assert differing_outputs(case) == []


@pytest.mark.parametrize("kind", BODIES)
def test_a_loop_has_no_stray_view(kind):
    with watched_views():
        assert len(open_session(loop_model(BODIES[kind][0])).run(None, loop_feeds(40, 3))[2]) > 1


def test_a_missing_guard_shows_at_a_later_shape(monkeypatch):
    monkeypatch.setattr(shapes, "_clamped", lambda index, size, low, high: index)
    model = parse("g (float[n] x) => (float[] y) <int64[1] a = {0}, int64[1] b = {6}> { y = Slice(x, a, b) }")
    session = open_session(model)
    with pytest.raises(StrayView, match="bytes 0 to 24 of 20"), watched_views():
        for size in 9, 6, 5:
            session.run(None, {"x": normal(size)})


def test_a_stray_view_shows_in_the_last_step_of_a_cell(monkeypatch):
    weights = {"w": normal(1, 4, 4), "r": normal(1, 4, 4)}
    session = open_session(
        parse("g (float[t, 1, 4] x) => (float[] y) { y = RNN<hidden_size = 4>(x, w, r) }", 20, weights)
    )
    at = Tensor.at
    monkeypatch.setattr(Tensor, "at", lambda x, axis, index: at(x, axis, index + int(is_symbolic(index))))
    with pytest.raises(StrayView, match="bytes 80 to 96 of 80"), watched_views():
        session.run(None, {"x": normal(5, 1, 4)})


def test_an_endless_loop_on_a_tape_is_skipped():
    session = open_session(loop_model(BODIES["swapped states"][0]))
    with pytest.raises(Skipped), watched_views(most_steps=500):
        session.run(None, loop_feeds(1, 1) | {"n": np.array(2**61)})
