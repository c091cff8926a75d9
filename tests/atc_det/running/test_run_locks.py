"""Runs that write to one folder at the same time."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import filelock
import numpy as np
import pytest

from atc_det import run_files
from atc_det.receipts.receipt import read_receipt
from atc_det.running import run
from atc_det.runtime.system.locks import LockHeldError, locked
from tests.support import assert_same_bytes
from tests.support.command_line import assert_refused
from tests.support.data_sets import artifact, floats
from tests.support.processes import python

X = floats(4, 3)
OUTPUTS = ["r.json", "y.npy", "z.npy"]


@pytest.fixture
def model(atc):
    np.save("1.npy", X)
    np.save("2.npy", 2 * X)
    return artifact("g (float[N, 3] x) => (float[N, 3] y, float[N, 3] z) { y = Neg(x)  z = Abs(x) }")


def assert_outputs_of(x):
    assert sorted(path.name for path in Path("out").iterdir()) == OUTPUTS
    assert_same_bytes([np.load("out/y.npy"), np.load("out/z.npy")], [-x, abs(x)])


@pytest.mark.parametrize(("first", "second"), [(None, None), (2, None), (None, 2)])
def test_a_run_waits_while_another_replaces_its_outputs(model, monkeypatch, first, second):
    """The second run starts when the first has only its receipt left to write, and must find the lock held."""
    has_waited, acquire, write = threading.Event(), filelock.FileLock.acquire, run.write_receipt

    def watched_acquire(lock):
        try:
            return acquire(lock, blocking=False)
        except filelock.Timeout:
            has_waited.set()
            return acquire(lock, timeout=60)

    def start_the_second(*arguments):
        monkeypatch.setattr(run, "write_receipt", write)
        others.append(pool.submit(run_files, model, "2.npy", "out", batch_size=second, receipt="out/r.json"))
        others[0].add_done_callback(lambda _: has_waited.set())
        assert has_waited.wait(60)
        assert_same_bytes([np.load("out/y.npy"), np.load("out/z.npy")], [-X, abs(X)])
        write(*arguments)

    monkeypatch.setattr(filelock.FileLock, "acquire", watched_acquire)
    monkeypatch.setattr(run, "write_receipt", start_the_second)
    others = []
    with ThreadPoolExecutor(1) as pool:
        run_files(model, "1.npy", "out", batch_size=first, receipt="out/r.json")
    assert_outputs_of(2 * X)
    assert read_receipt("out/r.json").digest == others[0].result().digest


def test_a_plain_run_goes_ahead_of_a_data_set_that_is_still_computing(model):
    def progress(*_):
        run_files(model, "2.npy", "out")
        return nullcontext(lambda rows: None)

    run_files(model, "1.npy", "out", batch_size=2, receipt="out/r.json", progress=progress)
    assert_outputs_of(X)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_killed_run_leaves_the_folder_free(model, batch_size):
    code = (
        "import os, atc_det; from atc_det.running import run; run.write_receipt = lambda *_: os.kill(os.getpid(), 9); "
        f"atc_det.run_files('m.om', '1.npy', 'out', batch_size={batch_size}, receipt='out/r.json')"
    )
    assert python("-c", code, cwd=Path.cwd(), check=False).returncode == -signal.SIGKILL
    (lock,) = Path("out").glob("*outputs.lock")
    with locked(lock, timeout=0), pytest.raises(LockHeldError), locked(lock, timeout=0):
        pass
    run_files(model, "2.npy", "out", batch_size=batch_size, receipt="out/r.json")
    assert_outputs_of(2 * X)


@pytest.mark.parametrize("words", [[], ["--batch_size=2"]], ids=str)
@pytest.mark.parametrize("output", ["1.npy", "1.npy/out"])
def test_a_folder_that_cannot_be_made_is_refused(atc, model, output, words):
    assert_refused(atc, ["run", model, "--input=1.npy", f"--output={output}", *words], "E20002")
