"""Sessions among many threads and across forks, at rest, and over many calls."""

import gc
import os
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from atc_det.runtime.execution import thread_pool
from atc_det.runtime.execution.segment_runner import PLANS_KEPT
from atc_det.runtime.ir.graph import Node
from tests.support import assert_same_bytes, open_session, parse
from tests.support.processes import holds_in_a_child

WEIGHT = np.random.default_rng(0).standard_normal((128, 128), np.float32)
MODEL = parse("g (float[N, 128] x) => (float[N, 128] y) { h = MatMul(x, w)  y = Softmax(h) }", weights={"w": WEIGHT})
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def feeds(rows):
    return {"x": np.resize(WEIGHT, (rows, 128))}


@pytest.mark.parametrize("level", [0, 1, 2])
def test_eight_threads_meet_new_shapes_at_once(level):
    batches, alone = [feeds(rows) for rows in range(1, 300, 3)], open_session(MODEL, level)
    session, interval = open_session(MODEL, level), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda batch: session.run(None, batch), batches))
    finally:
        sys.setswitchinterval(interval)
    assert_same_bytes(results, [alone.run(None, batch) for batch in batches])


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity here")
def test_64_threads_on_one_core():
    (expected,), session = open_session(MODEL, threads=1).run(None, feeds(3000)), open_session(MODEL, threads=64)

    def check():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        return all(session.run(None, feeds(3000))[0].tobytes() == expected.tobytes() for _ in range(5))

    assert holds_in_a_child(check)


@pytest.mark.parametrize("level", [0, 2])
def test_a_fork_while_other_threads_run_and_open_sessions(level):
    session, is_over = open_session(MODEL, level), threading.Event()
    expected = session.run(None, feeds(500))[0].tobytes()
    reopen, arguments = session.__reduce__()

    def keep_busy(open_anew):
        while not is_over.is_set():
            (reopen(*arguments) if open_anew else session).run(None, feeds(np.random.randint(1, 500)))

    def check():
        nonlocal session
        results = [each.run(None, feeds(500))[0].tobytes() for each in (session, reopen(*arguments))]
        session = None
        gc.collect(0)  # Freeing a session of ONNX Runtime's joins threads that the child lacks.
        return results == [expected] * 2

    with ThreadPoolExecutor(3) as pool:
        others = [pool.submit(keep_busy, open_anew) for open_anew in (False, False, True)]
        try:
            assert all(holds_in_a_child(check) for _ in range(5))
        finally:
            is_over.set()
    assert not any(other.exception() for other in others)


def test_a_child_can_drop_a_level_0_session():
    sessions = [open_session(MODEL, level=0, threads=4)]
    assert holds_in_a_child(lambda: sessions.clear() is None)


def test_a_fork_while_another_thread_fills_a_cached_property():
    entered, forked = threading.Event(), threading.Event()

    class Slow(dict):
        def items(self):
            entered.set()
            forked.wait()
            return ()

    threading.Thread(target=lambda: Node("Neg", "", ("x",), ("y",), Slow()).reads).start()
    try:
        assert entered.wait(120)
        assert holds_in_a_child(lambda: Node("Neg", "", ("x",), ("y",)).reads == ("x",))
    finally:
        forked.set()


def test_a_run_goes_on_when_no_more_threads_are_allowed(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    expected = open_session(MODEL, threads=1).run(None, feeds(3000))
    session = open_session(MODEL, threads=8)
    session.run(None, feeds(3000))
    monkeypatch.setattr(thread_pool, "_pool", thread_pool._Pool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_same_bytes(session.run(None, feeds(3000)), expected)


@pytest.mark.parametrize("level", [0, 2])
def test_an_idle_session_uses_no_processor(level):
    session = open_session(MODEL, level, threads=4)

    def check():
        for _ in range(3):
            session.run(None, feeds(3000))
        before = time.process_time()
        time.sleep(0.3)
        return time.process_time() - before < 0.01

    assert holds_in_a_child(check)  # A child has no threads left by other tests.


def test_starved_pool_workers_do_not_keep_every_run_alive(monkeypatch):
    monkeypatch.setattr(thread_pool._Pool, "_serve", lambda self, number: None)
    monkeypatch.setattr(thread_pool, "_pool", thread_pool._Pool())
    session = open_session(MODEL)
    results = [weakref.ref(session.run(None, feeds(300))[0]) for _ in range(50)]
    assert sum(result() is not None for result in results) <= thread_pool.SPARE_JOBS + 1


def test_what_a_session_keeps_stops_growing():
    session = open_session(parse("g (float[N] x) => (float[N] y) { y = Neg(x) }"), threads=1)

    def objects_after(sizes):
        for size in sizes:
            session.run(None, {"x": np.zeros(size, np.float32)})
        gc.collect()
        return sys.getallocatedblocks()

    # Enough to fill the largest cache, and all above Python's cached small integers.
    full = objects_after(range(300, 1500))
    assert objects_after(range(1500, 1500 + 16 * PLANS_KEPT)) - full < 4 * PLANS_KEPT
