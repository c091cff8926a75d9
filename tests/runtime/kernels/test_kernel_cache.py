"""The kernel cache when it is empty, raced for, damaged, locked or not writable. The model needs very few kernels."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, compile_model, parse
from tests.support.processes import python

PRELUDE = """
import logging, os, signal, sys, threading, time, numpy, atc_det
from atc_det.runtime.kernels.interface import cache, waiting
from atc_det.runtime.kernels.native import jit
logging.basicConfig(format="%(message)s")
logging.getLogger("atc_det").setLevel("DEBUG")
signal.signal(signal.SIGINT, signal.default_int_handler)
session = atc_det.InferenceSession(sys.argv[1], 2)
def run():
    return session.run(None, {"x": numpy.arange(3)})[0].tolist()
"""
RIGHT = "[0, 1, 2]\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return compile_model(parse("g (int64[N] x) => (int64[N] y) { y = Identity(x) }"), tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def run(model):
    def run_with(cache, script="print(run())", **options):
        return python("-c", PRELUDE + script, model, ATC_DET_CACHE_DIR=str(cache), **options)

    return run_with


@pytest.fixture(scope="module")
def race(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with ThreadPoolExecutor(8) as pool:
        # On a slow machine, a process whose wait timed out would compile a kernel a second time.
        return folder, list(pool.map(run, [folder] * 8, ["cache.LONGEST_WAIT = 600; print(run())"] * 8))


@pytest.fixture
def cache(race, tmp_path):
    return shutil.copytree(race[0], tmp_path / "cache")


def compilations(*results):
    return sum(result.stderr.count("Compiling the kernel") for result in results)


def files(cache):
    return sorted(cache.glob("*/*"))


def test_eight_processes_compile_each_kernel_once(race):
    cache, results = race
    assert [result.stdout for result in results] == [RIGHT] * 8
    assert {path.suffix for path in files(cache)} == {".bin"} and compilations(*results) == len(files(cache))


def test_a_damaged_cache_is_repaired(run, cache):
    first, second, third, *_ = files(cache)
    second.write_bytes(first.read_bytes())  # A valid entry, but for another kernel.
    first.write_bytes(first.read_bytes()[:-9])
    third.unlink()
    os.mkfifo(third)
    damaged, mended = run(cache), run(cache)
    assert (damaged.stdout, compilations(damaged), mended.stdout, compilations(mended)) == (RIGHT, 3, RIGHT, 0)


def test_no_writable_home(run, tmp_path):
    (home := tmp_path / "file").touch()  # Not even root can write below it.
    result = run("", cwd=tmp_path, HOME=str(home), XDG_CACHE_HOME="", NUMBA_CACHE_DIR="")
    assert result.stdout == RIGHT and result.stderr.count("Set ATC_DET_CACHE_DIR") == 1
    assert list(tmp_path.iterdir()) == [home]


def test_a_read_only_install_and_home(model, cache, tmp_path):
    """The cache was filled ahead, as in a container image, but lacks a kernel."""
    shutil.copytree(ROOT / "atc_det", tmp_path / "atc_det", ignore=shutil.ignore_patterns("__pycache__"))
    without_the_smallest_kernel(cache)
    before = sorted(tmp_path.rglob("*"))
    places = dict.fromkeys(["HOME", "TMPDIR", "PYTHONPATH"], str(tmp_path)) | {"ATC_DET_CACHE_DIR": str(cache)}
    # Without its capabilities, root obeys permissions like any other user.
    launcher = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    script = "print(run(), os.access('.', os.W_OK), cache.__file__.startswith(os.getcwd()))"
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    try:
        result = python("-c", PRELUDE + script, model, cwd=tmp_path, launcher=launcher, **places)
    finally:
        subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)
    assert (result.stdout, compilations(result)) == ("[0, 1, 2] False True\n", 1)
    assert result.stderr.count("Set ATC_DET_CACHE_DIR") == 1 and sorted(tmp_path.rglob("*")) == before


def without_the_smallest_kernel(cache):
    (entry,) = cache.glob("*/*set_float_mode*")
    entry.unlink()
    return entry


def test_a_lock_that_is_never_released_only_delays(run, cache):
    lock = without_the_smallest_kernel(cache).with_suffix(".lock")
    script = f"import fcntl; fcntl.flock(held := open({str(lock)!r}, 'w'), fcntl.LOCK_EX); cache.LONGEST_WAIT = 0.2\n"
    assert run(cache, script + "print(run())").stdout == RIGHT


# The compiler does not go on until the main thread lets it.
HELD_COMPILER = """
started, released, object_code = threading.Event(), threading.Event(), jit.object_code
def held(*arguments):
    started.set()
    assert released.wait(60)
    return object_code(*arguments)
jit.object_code = held
"""


def test_ctrl_c_does_not_wait_for_the_compiler(run, cache):
    without_the_smallest_kernel(cache)
    script = """
threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True).start()
try:
    run()
except KeyboardInterrupt:
    released.set()
    print(run())
"""
    result = run(cache, HELD_COMPILER + script)
    assert (result.stdout, compilations(result)) == (RIGHT, 1)


def test_a_fork_while_another_thread_compiles(run, cache):
    without_the_smallest_kernel(cache)
    script = """
threading.Thread(target=run).start()
assert started.wait(120)
threading.Timer(0.1, released.set).start()
if os.fork() == 0:
    signal.alarm(120)
    print(run())
else:
    sys.exit(os.wait()[1] != 0)
"""
    assert run(cache, HELD_COMPILER + script).stdout == RIGHT
