"""Ctrl-C ends runs that would otherwise never end, and the session works afterwards."""

import signal
import socket

import numpy as np
import pytest

from atc_det.runtime.system.interruption import call_stoppably
from tests.support import assert_same_bytes, compile_model, open_session, parse
from tests.support.processes import python

# The signal comes once the run has used some processor time. The alarm ends a process that ignores it.
INTERRUPTED = """
import logging, os, signal, sys, threading, time, numpy, atc_det
logging.disable()  # Kernels may have to be compiled.

def interrupt(start):
    while time.process_time() < start + 0.3:
        time.sleep(0.01)
    signal.alarm(120)
    os.kill(os.getpid(), signal.SIGINT)

def run(n):
    return session.run(None, {"x": numpy.ones((64, 64), "f4"), "n": numpy.array(n)})[0].tobytes()

signal.signal(signal.SIGINT, signal.default_int_handler)
session = atc_det.InferenceSession(sys.argv[1], 2)
expected = run(2)
for _ in range(2):
    threading.Thread(target=interrupt, args=[time.process_time()], daemon=True).start()
    try:
        run(int(sys.argv[2]))
    except KeyboardInterrupt:
        print("interrupted", run(2) == expected)
while True:  # Until the pool's workers have stopped.
    before = time.process_time()
    time.sleep(0.2)
    if time.process_time() < before + 0.01:
        break
"""
LOOP = """y = Loop(n, "", x) <body = b (int64 i, bool go, float[64, 64] a) => (bool on, float[64, 64] c) {
    on = Identity(go)  c = Neg(a) }>"""


def assert_stops(body, n, level, folder):
    model = parse(f"g (float[64, 64] x, int64 n) => (float[] y) {{ {body} }}", weights={"zero": np.array([0])})
    result = python("-c", INTERRUPTED, compile_model(model, folder, level), n)
    assert (result.stdout, result.stderr) == ("interrupted True\n" * 2, "")


@pytest.mark.parametrize("level", [0, 2])
def test_an_endless_loop_is_interrupted(level, tmp_path):
    assert_stops(LOOP, 2**62, level, tmp_path)


@pytest.mark.parametrize("level", [1, 2])
def test_a_single_long_kernel_is_interrupted(level, tmp_path):
    body = """s = Unsqueeze(n, zero)  width = Shape<end = 1>(x)  one = ReduceMax(x)
        square = Concat<axis = 0>(s, s)  tall = Concat<axis = 0>(s, width)
        a = Expand(one, square)  b = Expand(one, tall)  y = MatMul(a, b)"""
    assert_stops(body, 400_000, level, tmp_path)


def test_a_run_that_pauses_for_signals_gives_the_same_bytes():
    x = np.random.default_rng(0).standard_normal((2000, 2000), np.float32)
    text = (
        "g (float[N, K] x, float[K, K] w) => (float[N, K] y) { a = MatMul(x, w)  b = MatMul(a, w)  y = MatMul(b, w) }"
    )
    for threads in 1, 3:
        session = open_session(parse(text), threads=threads)
        (whole,) = session.run(None, {"x": x, "w": x})
        assert_same_bytes(session.run(None, {"x": x[::97], "w": x}), [whole[::97]])


def test_the_programs_own_wakeup_descriptor_still_receives_signals():
    heard, own = socket.socketpair()
    own.setblocking(False)
    heard.settimeout(60)
    stops, handler = [], signal.signal(signal.SIGINT, lambda *_: None)
    before = signal.set_wakeup_fd(own.fileno())
    try:
        number = call_stoppably(lambda: signal.raise_signal(signal.SIGINT) or heard.recv(1), lambda: stops.append(1))
    finally:
        restored = signal.set_wakeup_fd(before)
        signal.signal(signal.SIGINT, handler)
    with heard, own:
        assert (number, restored, stops) == (bytes([signal.SIGINT]), own.fileno(), [])
