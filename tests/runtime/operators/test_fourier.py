"""DFT and STFT in both numerics versions."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import atc_det
from atc_det import AtcError
from tests.oracle.nodes import evaluate
from tests.runtime.operators.checks import Node
from tests.runtime.operators.inputs import all_fills, flags, generators, layouts, one_of
from tests.runtime.segments.tracing_support import assert_like_plain_planning
from tests.support import assert_same_bytes, compile_model, one_node, onnx_runtime, open_session, parse

VERSIONS = pytest.mark.parametrize("numerics", [1, 2])
KINDS = {
    "real": (1, {}),
    "complex": (2, {}),
    "one-sided": (1, {"onesided": 1}),
    "inverse": (2, {"inverse": 1}),
    "one-sided inverse": (2, {"inverse": 1, "onesided": 1}),
}


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@cache
def dft_session(kind, numerics, dtype=np.float64, threads=2):
    """Takes the points as x0 and the length as x1."""
    model, _ = one_node("DFT", [normal(1, 1, 1, dtype=dtype), np.int64(1)], **KINDS[kind][1])
    return open_session(model, 2, threads, numerics=numerics)


def dft(kind, numerics, x, length, threads=2):
    return dft_session(kind, numerics, x.dtype.type, threads).run(None, {"x0": x, "x1": np.array(length)})[0]


@st.composite
def nodes(draw):
    def filled(*shape):
        return draw(all_fills)(draw(generators), shape).astype(dtype)

    dtype, (parts, options) = draw(one_of(np.float32, np.float64)), draw(one_of(*KINDS.values()))
    if draw(st.integers(0, 2)):
        x = filled(draw(one_of(1, 2, 3, 0)), draw(one_of(2, 3, 6, 17)), draw(one_of(2, 5)), parts)
        return Node("DFT", x, draw(one_of(None, 1, 4, 9, 37)), draw(one_of(1, -2)), layout=draw(layouts), **options)
    length, onesided = draw(one_of(1, 6, 8)), draw(flags) if parts == 1 else 0
    x, window = filled(draw(one_of(1, 2)), length + draw(one_of(0, 5, 19)), parts), draw(one_of(filled(length), None))
    return Node("STFT", x, draw(one_of(1, 3, 2**62)), window, length, layout=draw(layouts), onesided=onesided)


@VERSIONS
@settings(max_examples=50)
@given(node=nodes())
def test_views_windows_and_special_values_follow_the_oracle(numerics, node):
    model, feeds = node.model()
    assert_same_bytes(open_session(model, numerics=numerics).run(None, feeds), node.oracle(numerics=numerics))


@pytest.mark.parametrize("kind", KINDS)
def test_the_fft_follows_the_oracle_at_every_kind_of_length(kind):
    parts, options = KINDS[kind]
    for length in *range(1, 76), 128, 129, 200, 243, 256, 257, 400, 31 * 31, 1024:
        x = normal((1, 3, 17, 35)[length % 4], length + length % 3 - 1, parts)
        assert_same_bytes(dft(kind, 2, x, length), evaluate("DFT", [x, length], numerics=2, **options))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("frames", "length"), [(1, 35), (3, 16), (4, 9), (16, 6), (19, 5), (20, 4)])
def test_the_direct_sum_follows_the_oracle_for_few_and_many_frames(kind, frames, length):
    parts, options = KINDS[kind]
    x = normal(frames, length, parts)
    assert_same_bytes(dft(kind, 1, x, length), evaluate("DFT", [x, length], **options))


@VERSIONS
@pytest.mark.parametrize("kind", KINDS)
def test_a_signal_of_no_points_is_filled_with_zeros(numerics, kind):
    for frames in 1, 5:
        y = dft(kind, numerics, normal(frames, 0, KINDS[kind][0]), 6)
        assert y.size and y.tobytes() == bytes(y.nbytes)


@VERSIONS
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [48, 400, 521])
def test_a_frame_has_the_same_bytes_in_any_row_batch_and_thread_count(numerics, kind, length):
    x = normal(70, length, KINDS[kind][0])
    alone = np.concatenate([dft(kind, numerics, row[None], length, threads=1) for row in x])
    for threads, count in (1, 70), (2, 3), (2, 18), (3, 37), (3, 70):
        assert_same_bytes(dft(kind, numerics, x[-count:], length, threads), alone[-count:])


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1:].sum(-1)


@pytest.mark.parametrize("length", [2, 8, 31, 37, 400, 512, 4099, 29791, 44100, 65536, 100003])
@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 4e-8), (np.float64, 1e-15)])
def test_the_fft_is_at_least_as_accurate_as_onnx_runtimes(length, dtype, bound):
    x = normal(1 + 1000 // length, length, 2, dtype=dtype)
    exact = np.fft.fft(as_complex(x.astype(np.longdouble)))
    results = dft("complex", 2, x, length), onnx_runtime(*one_node("DFT", [x]))[0]
    ours, theirs = (np.linalg.norm(as_complex(y) - exact) / np.linalg.norm(exact) for y in results)
    assert ours <= min(theirs, bound)


@VERSIONS
@pytest.mark.parametrize("length", [30, 45, 74, 101])
def test_each_kind_means_what_it_does_in_numpy(numerics, length):
    peers = np.fft.fft, np.fft.fft, np.fft.rfft, np.fft.ifft, np.fft.irfft
    for (kind, (parts, _)), peer in zip(KINDS.items(), peers, strict=True):
        x = normal(5, 60, parts)
        expected = peer(as_complex(x) if parts == 2 else x[..., 0], length)
        np.testing.assert_allclose(as_complex(dft(kind, numerics, x, length)), expected, rtol=0, atol=1e-12)


@VERSIONS
@pytest.mark.parametrize("node", ["DFT(x)", "DFT<inverse = 1, onesided = 1>(x)", "STFT(x, step, window)"])
def test_one_plan_serves_every_batch_length_and_number_of_frames(numerics, node, tmp_path):
    weights = {"step": np.array(4), "window": normal(12)}
    text = f"g (double[b, t, {1 + ('inverse' in node)}] x) => (double[] y) {{ y = {node} }}"
    path = compile_model(parse(text, weights=weights), tmp_path, numerics=numerics)
    shapes = (1, 64), (2, 12), (40, 37), (1, 1000), (3, 75), (17, 514)
    calls = [{"x": normal(*shape, 1 + ("inverse" in node))} for shape in shapes]
    assert assert_like_plain_planning(lambda: atc_det.InferenceSession(path, 2), calls) == (1, 0)


@VERSIONS
def test_a_folded_transform_has_the_bytes_of_one_that_runs(numerics):
    x = normal(2, 50, 2)
    session = open_session(parse("g () => (double[] y) { y = DFT(x) }", weights={"x": x}), numerics=numerics)
    (folded,) = session.run(None, {})
    assert_same_bytes(folded, dft("complex", numerics, x, 50))
    assert folded.tobytes() != dft("complex", 3 - numerics, x, 50).tobytes()


def test_version_1_builds_no_matrix():
    dft("complex", 1, normal(1, 8, 2), 8)
    tracemalloc.start()
    try:
        y = dft("complex", 1, x := normal(4, 8192, 2), 8192)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(as_complex(y), np.fft.fft(as_complex(x)), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("numerics", "length", "message"),
    [(1, 8193, "E23002.*--numerics=2"), (2, 0, "E23002"), (2, 2**63 - 1, "E23002"), (2, 2**40 + 1, "E20004")],
)
def test_a_length_that_cannot_run_is_refused(numerics, length, message):
    dft("real", numerics, normal(1, 4, 1), 4)
    with pytest.raises(AtcError, match=message):
        dft("real", numerics, normal(1, 4, 1), length)
