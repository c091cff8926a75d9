"""A run past the limits on memory or threads is refused or scaled down, and the session goes on."""

import numpy as np
import onnx
import pytest

import atc_det
from atc_det.runtime.system import machine, memory_limit
from tests.support import assert_same_bytes, compile_model, open_session, parse
from tests.support.processes import python

MIB = 1 << 20


def looping(result, steps):
    return (
        f"""Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[] {result}) {{ on = Identity(go) {steps} }}>"""
    )


# With x of 1 MiB and n at 1000, each needs about a gigabyte.
GREEDY = {
    "an output": "s = Unsqueeze(n, zero)  y = Tile(x, s)",
    "working memory": "s = Unsqueeze(n, zero)  t = Tile(x, s)  u = Softmax(t)  y = ReduceMax(u)",
    "a loop's results": "y = " + looping("t", "t = Neg(x)"),
    "one result many times": "y = " + looping("t", "t = Identity(x)"),
    "a sequence": """e = SequenceEmpty()
        all = Loop(n, "", e) <body = b (int64 i, bool go, seq(float) some) => (bool on, seq(float) more) {
            on = Identity(go)  more = SequenceInsert(some, x) }>
        y = ConcatFromSequence<axis = 0>(all)""",
    "a table of padding": "s = Unsqueeze(n, zero)  c = Mul(s, s)  d = Mul(c, s)  p = Concat<axis = 0>(d, zero)  "
    'y = Pad<mode = "edge">(x, p)',
    "a table of places": 's = Unsqueeze(n, zero)  c = Mul(s, s)  d = Mul(c, s)  y = Resize(x, "", "", d)',
    "indices": """k = Constant<value_ints = [1, 1, 1, 1, 1, 1]>()  s = Unsqueeze(n, zero)  b = Cast<to = 9>(x)
        f = Constant<value_ints = [50]>()  r = Div(s, f)  t = Tile(b, r)  z = Concat<axis = 0>(k, minus)
        u = Reshape(t, z)  i = NonZero(u)  m = ReduceMax(i)  y = Cast<to = 1>(m)""",
}


def greedy(name):
    weights = {"zero": np.array([0]), "minus": np.array([-1])}
    return parse(f"g (float[N] x, int64 n) => (float[] y) {{ {GREEDY[name]} }}", weights=weights)


@pytest.fixture
def allow(monkeypatch):
    def set_limit(text):
        monkeypatch.setenv(memory_limit.VARIABLE, text)
        monkeypatch.setattr(memory_limit, "_unchecked_budget", 0)

    return set_limit


@pytest.mark.parametrize("name", GREEDY)
def test_a_run_past_the_memory_limit_is_refused_and_the_session_goes_on(name, allow):
    session, x = open_session(greedy(name)), np.ones(MIB // 4, np.float32)
    small = {"x": x[:10], "n": np.array(50)}
    expected = session.run(None, small)
    allow(f"{machine.own_memory() // MIB + 100}M")
    with pytest.raises(atc_det.AtcError, match=r"E20004.*ATC_DET_MEMORY_LIMIT leaves"):
        session.run(None, {"x": x, "n": np.array(1000)})
    assert_same_bytes(session.run(None, small), expected)


def test_the_variable_overrides_what_is_measured(allow, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: [(100 * MIB, "the machine")])
    allow("")
    with pytest.raises(atc_det.AtcError, match=r"E20004.*the machine leaves 100 MiB.*ATC_DET_MEMORY_LIMIT"):
        memory_limit.check_memory(200 * MIB)
    for size in "1T", "64.5 GiB", "900000mb", str(1 << 40):
        allow(size)
        memory_limit.check_memory(200 * MIB)
    allow("plenty")
    with pytest.raises(atc_det.AtcError, match=r"E10001.*'plenty'"):
        memory_limit.check_memory(200 * MIB)


UNDER_ULIMIT = """
import logging, resource, sys, numpy, atc_det
logging.disable()  # Kernels may have to be compiled.
from atc_det.runtime.system.machine import _PROC, _sizes
sessions, x = [atc_det.InferenceSession(path, 2) for path in sys.argv[1:]], numpy.ones(1 << 18, "f4")
for session in sessions:
    session.run(None, {"x": x[:2], "n": numpy.array(2)})
resource.setrlimit(resource.RLIMIT_AS, (_sizes(_PROC / "self/status")["VmSize"] + (200 << 20),) * 2)
for session in sessions:
    try:
        session.run(None, {"x": x, "n": numpy.array(4000)})
    except atc_det.AtcError as error:
        print(error.code)
"""


def test_refusals_under_ulimit(tmp_path):
    paths = [compile_model(greedy("an output"), tmp_path, level) for level in (2, 0)]
    result = python("-c", UNDER_ULIMIT, *paths, compile_model(greedy("a loop's results"), tmp_path, 1))
    assert (result.stdout.split(), result.stderr) == (["E20004"] * 3, "")


def test_more_threads_than_ulimit_has_room_for(tmp_path):
    script = """
import resource, signal, sys, numpy, onnxruntime, atc_det.runtime.session as s
from atc_det.runtime.system.machine import _PROC, _sizes
signal.alarm(60)
resource.setrlimit(resource.RLIMIT_AS, (_sizes(_PROC / "self/status")["VmSize"] + (600 << 20),) * 2)
print(s.InferenceSession(sys.argv[1], 1024).run(None, {"x": numpy.ones(2, "f4")})[0])
"""
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    assert python("-c", script, compile_model(model, tmp_path, 0)).stdout == "[-1. -1.]\n"


@pytest.mark.parametrize("level", [0, 2])
def test_more_threads_than_the_user_may_start(level, tmp_path):
    script = """
import os, resource, signal, sys, numpy, atc_det
x, path = numpy.ones(1 << 20, "f4"), f"/proc/self/fd/{os.open(sys.argv[1], os.O_RDONLY)}"
atc_det.InferenceSession(path, 2).run(None, {"x": x})  # Another user may be unable to read what this loads.
if os.getuid() == 0:  # The limit does not hold for root.
    os.setuid(54321)
resource.setrlimit(resource.RLIMIT_NPROC, (len(os.listdir("/proc/self/task")) + 8,) * 2)
signal.alarm(60)
sessions = [atc_det.InferenceSession(path, 64) for _ in range(5)]
print(*(session.run(None, {"x": x})[0].max() for session in sessions))
"""
    path = compile_model(parse("g (float[N] x) => (float[N] y) { y = Neg(x) }"), tmp_path, level)
    path.chmod(0o644)
    assert python("-c", script, path).stdout.split() == ["-1.0"] * 5


def test_a_constant_too_large_to_fold_under_ulimit(tmp_path):
    """Folding the 4 TB constant would exceed the limit and fail the compilation."""
    script = """
import resource, sys, numpy, atc_det, atc_det.compiler, atc_det.passes.pipeline
from atc_det.runtime.system.machine import _PROC, _sizes
resource.setrlimit(resource.RLIMIT_AS, (_sizes(_PROC / "self/status")["VmSize"] + (1 << 30),) * 2)
path = atc_det.compile(sys.argv[1], sys.argv[1], deterministic=1, deterministic_level=2)
try:
    atc_det.InferenceSession(path, 2).run(None, {"x": numpy.ones(1, "f4")})
except atc_det.AtcError as error:
    print(error.code, path.stat().st_size < 1 << 20)
"""
    body = "c = ConstantOfShape(size)  t = Add(c, x)  u = Neg(c)  y = Concat<axis = 0>(t, u)"
    model = parse(f"g (float[1] x) => (float[N] y) {{ {body} }}", weights={"size": np.array([1 << 40])})
    onnx.save(model, tmp_path / "x.onnx")
    assert python("-c", script, tmp_path / "x.onnx").stdout == "E20004 True\n"
