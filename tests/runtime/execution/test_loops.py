"""A Loop or Scan on a tape gives what its iterations give one by one from Python."""

import os
import signal
import threading
from functools import partial

import numpy as np
import pytest

import atc_det
from atc_det.runtime.execution import executor, loops
from tests.runtime.segments.tracing_support import assert_like_plain_planning
from tests.support import assert_same_bytes, compile_model, open_session, parse
from tests.support.arrays import normal

WEIGHTS = {
    "table": normal(50, 40),
    "w": normal(40, 40) / 8,
    "zero": np.array([0]),
    "one": np.array(1),
    "two": np.array(2),
}
HEAD = "b (int64 i, bool go, float[] s, float[] t) => (bool more, float[] u, float[] v, float[] row)"
# Bodies, and the most iterations of the three calls that Python may run.
BODIES = {
    "a recurrence": ("more = Identity(go)  p = MatMul(s, w)  u = Tanh(p)  v = Add(t, u)  row = ReduceSum(v, zero)", 4),
    "swapped states": ("more = Identity(go)  u = Identity(t)  v = Neg(s)  row = Identity(s)", 4),
    "a row of a table": (
        "more = Identity(go)  k = Gather(ids, i)  row = Gather(table, k)  u = Add(s, row)  v = Abs(t)",
        4,
    ),
    "slices that the data sizes": (
        "more = Identity(go)  k = Gather(ids, i)  end = Unsqueeze(k, zero)  part = Slice(table, zero, end, zero)"
        "  e = Exp(part)  row = ReduceSum(e, zero)  u = Add(s, row)  v = Identity(t)",
        6,
    ),
    "a branch on the index": (
        "more = Identity(go)  m = Mod(i, two)  c = Equal(m, one)  v = Identity(t)  row = Identity(s)  u = If(c)"
        " <then_branch = p () => (float[] a) { a = Add(s, t) }, else_branch = q () => (float[] d) { d = Tanh(s) }>",
        5,
    ),
    "a condition from the data": (
        "u = Add(s, t)  v = Abs(t)  row = ReduceMean<keepdims = 0>(u)  f = Cast<to = 7>(row)  more = Less(f, two)",
        4,
    ),
    "a state that grows": (
        "more = Identity(go)  u = Concat<axis = 0>(s, t)  v = Neg(t)  row = ReduceSum(u, zero)",
        5,
    ),
}


def loop_model(body):
    inputs = "int64 n, float[r, 40] x, int64[k] ids"
    nodes = f"y, z, rows = Loop(n, , x, x) <body = {HEAD} {{ {body} }}>"
    return parse(f"g ({inputs}) => (float[] y, float[] z, float[] rows) {{ {nodes} }}", weights=WEIGHTS)


def loop_feeds(count, rows):
    return {"n": np.array(count), "x": normal(rows, 40), "ids": np.arange(1, count + 1) * 7 % 50}


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("kind", BODIES)
def test_a_loop(kind, level, tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "_FIRST_BYTES", 1000)
    open_one = partial(atc_det.InferenceSession, compile_model(loop_model(BODIES[kind][0]), tmp_path, level), 2)
    calls = [loop_feeds(60, 3), loop_feeds(9, 200), loop_feeds(130, 2)]
    assert assert_like_plain_planning(open_one, [*calls, loop_feeds(0, 2), loop_feeds(5, 0), loop_feeds(5, 1)])[1] == 0

    from_python, run, session = [], executor._Host.run, open_one()
    monkeypatch.setattr(executor._Host, "run", lambda *arguments: from_python.append(1) or run(*arguments))
    for feeds in calls:
        session.run(None, feeds)
    assert level == 1 or len(from_python) <= BODIES[kind][1]


def test_a_state_that_outgrows_its_declared_shape_stays_on_the_tape(monkeypatch):
    model = parse(
        """g (int64 n, float[r] x) => (float[] y) { y = Loop(n, , x) <body = b (int64 i, bool go, float[2] s) =>
        (bool more, float[] u) { more = Identity(go)  u = Concat<axis = 0>(s, x) }> }"""
    )
    from_python, run, session, x = [], executor._Host.run, open_session(model), normal(2)
    monkeypatch.setattr(executor._Host, "run", lambda *arguments: from_python.append(1) or run(*arguments))
    assert_same_bytes(session.run(None, {"n": np.array(50), "x": x}), [np.tile(x, 51)])
    assert len(from_python) == 2


def test_a_scan_in_both_directions(tmp_path):
    model = parse(
        """g (float[b, 40] h, float[b, t, 40] x) => (float[] z, float[] y) { z, y = Scan(h, x) <num_scan_inputs = 1,
        scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [2], scan_output_directions = [1],
        body = b (float[] s, float[] e) => (float[] u, float[] o) { p = MatMul(s, w)
        u = Add(p, e)  o = Tanh(u) }> }""",
        weights=WEIGHTS,
    )
    calls = [{"h": normal(b, 40), "x": normal(b, t, 40)} for b, t in [(2, 9), (1, 1), (70, 30), (3, 0)]]
    assert assert_like_plain_planning(partial(atc_det.InferenceSession, compile_model(model, tmp_path)), calls)[1] == 0


def test_a_bad_index_in_a_late_iteration_is_named():
    session, feeds = open_session(loop_model(BODIES["a row of a table"][0])), loop_feeds(40, 2)
    expected = session.run(None, feeds)
    with pytest.raises(atc_det.AtcError, match=r"E23002.*Gather node 'row'.*a size of 50"):
        session.run(None, feeds | {"ids": np.where(np.arange(40) == 33, 50, feeds["ids"])})
    with pytest.raises(atc_det.AtcError, match=r"E23002.*Gather node 'k'.*a size of 40"):
        session.run(None, feeds | {"n": np.array(41)})
    assert_same_bytes(session.run(None, feeds), expected)


def test_a_row_that_changes_its_shape_late_is_refused():
    body = "more = Identity(go)  u = Neg(s)  v = Neg(t)  k = Gather(ids, i)"
    body += "  e = Unsqueeze(k, zero)  row = Slice(s, zero, e)"
    with pytest.raises(atc_det.AtcError, match="the shape of 'row' changes between iterations"):
        open_session(loop_model(body)).run(None, loop_feeds(9, 5) | {"ids": np.array([3] * 8 + [2])})


def test_ctrl_c_stops_an_endless_loop_on_a_tape(monkeypatch):
    model = parse(
        """g (int64 n, float[r, 40] x) => (float[] y) { y = Loop(n, , x) <body = b (int64 i, bool go, float[] s) =>
        (bool more, float[] u) { more = Identity(go)  u = Neg(s) }> }"""
    )
    session, x, run_tape = open_session(model), normal(900, 40), loops.run_tape
    session.run(None, {"n": np.array(4), "x": x})

    def interrupted(*arguments):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        return run_tape(*arguments)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loops, "run_tape", interrupted)
            session.run(None, {"n": np.array(2**61), "x": x})
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_same_bytes(session.run(None, {"n": np.array(7), "x": x}), [-x])
