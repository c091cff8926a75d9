"""Data sets: batches, the digest of the whole result, and the files that are written."""

import hashlib
import io
import tracemalloc
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import atc_det
from atc_det import run_files
from atc_det.formats import stored_arrays, transposition
from tests.support import EXAMPLES, assert_same_bytes
from tests.support.command_line import LEVEL_2, assert_refused
from tests.support.data_sets import NOISY, artifact, floats, identity, run, save_samples, whole_digest

RAGGED = NOISY.replace("3]", "T]")


def test_the_digest_is_as_documented(atc):
    model = artifact("g (float[N, T] x) => (float[N, T] y, float[N, T] b) { y = Neg(x)  b = Abs(x) }")
    samples = [floats(1, 2), floats(1, 3)]
    np.save("x.npy", samples[0])
    save_samples("ragged", samples)

    def sha(data):
        return hashlib.sha256(data.encode() if isinstance(data, str) else data.tobytes()).hexdigest()

    def line(x):
        return f"float32 [1,{x.shape[1]}] {sha(x)}\n"

    assert whole_digest(atc, model, "--input=x.npy") == sha(f'"b" {line(abs(samples[0]))}"y" {line(-samples[0])}')
    b, y = (sha("".join(line(function(x)) for x in samples)) for function in (abs, np.negative))
    assert whole_digest(atc, model, "--input=ragged") == sha(f'"b" series [2] {b}\n"y" series [2] {y}\n')


@pytest.mark.parametrize("name", ["encoder", "convnet", "decoder"])
def test_batches_of_the_examples_give_the_bytes_of_one_call(atc, name):
    atc(f"--model={EXAMPLES / name}.onnx", "--output=m", *LEVEL_2)
    words = "m.om", f"--input={EXAMPLES / name}.npz"
    at_once, batched = run(atc, *words, "--output=one"), run(atc, *words, "--batch_size=3", "--output=many")
    assert batched.out == at_once.out + at_once.err.splitlines(keepends=True)[-1]
    assert {p.name: p.read_bytes() for p in Path("one").iterdir()} == {
        p.name: p.read_bytes() for p in Path("many").iterdir()
    }


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_axis_of_any_layout_is_split_and_joined(atc, monkeypatch, axis, order):
    monkeypatch.setattr(transposition, "TILE_BYTES", 200)
    monkeypatch.setattr(stored_arrays, "CHUNK_BYTES", 50)
    model, x = identity("float[P, Q, R]"), np.asarray(floats(7, 8, 9), order=order)
    np.save("x.npy", x)
    np.savez("x.npz", x=x)
    np.savez_compressed("packed.npz", x=x)
    expected = run_files(model, "x.npy")
    for name in "x.npy", "x.npz", "packed.npz":
        found = run_files(model, name, "out", batch_size=2, batch_axis=str(axis))
        assert (found.inputs, found.outputs) == (expected.inputs, expected.outputs)
        assert_same_bytes(np.load("out/y.npy"), x)


def test_samples_of_differing_lengths_and_rows_keep_their_random_numbers(atc):
    model, session = artifact(RAGGED), atc_det.InferenceSession("m.om")
    samples = [floats(*shape) for shape in [(1, 2), (1, 4), (5, 2), (0, 2), (2, 4), (1, 2)]]
    save_samples("samples", samples)
    digests, ids = set(), np.cumsum([0, *map(len, samples)])
    for words in [], ["--batch_size=1"], ["--batch_size=3"], ["--batch_size=64"]:
        digests.add(whole_digest(atc, model, "--input=samples", "--output=out", "--seed=3", "--stream=2", *words))
        for i, x in enumerate(samples):
            expected = session.run(None, {"x": x}, 3, 2, range(ids[i], ids[i + 1]))
            assert_same_bytes([np.load(f"out/y/s{i}.npy")], expected)
    assert len(digests) == 1 and whole_digest(atc, model, "--input=samples") not in digests


def test_given_sample_ids_follow_their_rows(atc):
    model, ids = artifact(NOISY), "--sample_ids=9,4,7,1,18446744073709551615"
    np.save("x.npy", floats(5, 3))
    expected = whole_digest(atc, model, "--input=x.npy", ids)
    assert whole_digest(atc, model, "--input=x.npy", ids, "--batch_size=2") == expected
    assert whole_digest(atc, model, "--input=x.npy", "--batch_size=2") != expected


@pytest.mark.parametrize(
    "options",
    [{"input_shape": "x:4,3"}, {"input_shape": "x:3~5,3"}, {"input_shape": "x:-1,3", "dynamic_batch_size": "2,4"}],
    ids=str,
)
def test_batches_are_those_that_the_artifact_accepts(atc, options):
    x = floats(13, 3)
    np.save("x.npy", x)
    x.tofile("x.bin")
    save_samples("samples", x)
    expected = whole_digest(atc, artifact(NOISY), "--input=x.npy")
    model = artifact(NOISY, **options)
    assert_refused(atc, ["run", model, "--input=x.npy"], "E23001", "add --batch_size")
    assert whole_digest(atc, model, "--input=samples") == expected
    for name, size in ("x.npy", 1), ("x.bin", 4), ("x.npy", 64), ("samples", 3):
        assert whole_digest(atc, model, f"--input={name}", f"--batch_size={size}") == expected
    np.save("wide.npy", floats(13, 4))
    assert_refused(atc, ["run", model, "--input=wide.npy", "--batch_size=4"], "E23001", "[13, 4]", "no batch size")


def test_only_samples_with_equal_unbatched_feeds_share_a_batch(atc):
    model, x = artifact("g (float[N, 3] x, float scale) => (float[N, 3] y) { y = Mul(x, scale) }"), floats(4, 3)
    scales = np.float32([2, 3, 2, 5])
    save_samples("x", x)
    save_samples("scales", scales, "scale")
    np.save("scale.npy", scales[1])
    for spec, expected in ("x,scales", x * scales[:, None]), ("x,scale.npy", x * scales[1]):
        run(atc, model, f"--input={spec}", "--batch_size=4", "--output=out")
        assert_same_bytes(np.concatenate([np.load(f"out/y/s{i}.npy") for i in range(4)]), expected)


def test_outputs_that_cannot_be_joined_are_named(atc):
    np.save("x.npy", floats(5, 3))
    save_samples("samples", floats(5, 3))
    model = artifact("g (float[N, 3] x) => (float total) { total = ReduceSum<keepdims = 0>(x) }")
    assert_refused(atc, ["run", model, "--input=x.npy", "--batch_size=2", "--output=out"], "E10001", "no batch axis")
    assert "series [5]" in run(atc, model, "--input=samples", "--output=out").out
    assert np.load("out/total/s4.npy") == pytest.approx(floats(5, 3)[4].sum())
    model = artifact("g (float[N, 3] x) => (float[N, N] y) { t = Transpose(x)  y = MatMul(x, t) }")
    status, _, err = atc("run", model, "--input=x.npy", "--batch_size=2", "--output=out")
    assert status == 255 and "E10001: The output 'y' changes" in err and not Path("out/y.npy").exists()


def test_outputs_padded_to_the_longest_in_the_batch_get_a_notice(atc):
    model = artifact(
        "g (int64[N, 1] x) => (int64[N, T] y) <int64 zero = {0}, int64 one = {1}> "
        "{ longest = ReduceMax<keepdims = 0>(x)  places = Range(zero, longest, one)  y = Min(x, places) }"
    )
    save_samples("samples", np.int64([[2], [5], [3]]))
    assert "depends on what is in the batch" in run(atc, model, "--input=samples", "--batch_size=2").err
    assert "depends" not in run(atc, model, "--input=samples").err


def test_a_failure_names_its_sample_and_only_that_is_done_again(atc):
    model = artifact("g (int64[N] x) => (float[N] y) <float[2] t = {5, 6}> { y = Gather(t, x) }")
    save_samples("samples", np.int64([0, 1, 0, 7]))
    result = atc("run", model, "--input=samples", "--output=out")
    assert result.status == 255 and result.err.startswith("E23002: In 'samples/s3.npz'")
    np.savez("samples/s3.npz", x=np.int64(1))
    assert "Resumed: 3 of 4" in run(atc, model, "--input=samples", "--output=out").err
    assert [np.load(f"out/y/s{i}.npy")[0] for i in range(4)] == [5, 6, 5, 6]


@pytest.mark.parametrize(("level", "words"), [(0, []), (0, ["--seed=1"]), (1, [])])
def test_lower_levels_warn_and_no_two_batches_draw_the_same_numbers(atc, level, words):
    np.save("x.npy", np.zeros((6, 3), np.float32))
    words = artifact(NOISY, level), "--input=x.npy", "--batch_size=2", "--output=out", *words
    first = run(atc, *words)
    assert "batch size can change the bytes" in first.err and len(np.unique(np.load("out/y.npy"))) == 18
    assert (run(atc, *words).out == first.out) == (level == 1 or "--seed=1" in words)
    if level == 0:
        assert_refused(atc, ["run", *words, "--stream=1"], "E10001", "Level 0")


def test_samples_with_no_batch_axis_draw_from_streams_of_their_own(atc):
    save_samples("samples", [np.zeros((2, 3), np.float32)] * 2)
    run(atc, artifact(NOISY), "--input=samples", "--batch_axis=none", "--output=out")
    expected = atc_det.InferenceSession("m.om").run(None, {"x": np.zeros((2, 3), np.float32)}, stream=1)
    assert_same_bytes([np.load("out/y/s1.npy")], expected)


@pytest.mark.parametrize("words", [[], ["--batch_size=2"]], ids=str)
@pytest.mark.parametrize(
    ("declared", "x"),
    [
        ("float", floats(5, 3) * 1e-20),
        ("double", floats(5, 3) / np.float64(3)),
        ("int64", np.eye(5, 3, dtype=int) << 62),
    ],
    ids=["float", "double", "int64"],
)
def test_every_format_holds_the_same_values(atc, words, declared, x):
    np.save("x.npy", x)
    words = identity(f"{declared}[N, 3]"), "--input=x.npy", "--output=out", *words
    assert len({whole_digest(atc, *words, f"--outfmt={outfmt}") for outfmt in ("NPY", "bin", "TXT")}) == 1
    assert_same_bytes([np.load("out/y.npy"), np.loadtxt("out/y.txt", x.dtype)], [x, x])
    assert Path("out/y.bin").read_bytes() == x.tobytes() and len(list(Path("out").iterdir())) == 3


def test_text_is_joined_at_its_widest(atc):
    model, x = identity("string[N]", level=0), np.array(["a", "b c", "é\n", "longer"])
    np.save("x.npy", x)
    assert whole_digest(atc, model, "--input=x.npy") == whole_digest(atc, model, "--input=x.npy", "--batch_size=1")
    run(atc, model, "--input=x.npy", "--batch_size=3", "--output=out", "--outfmt=TXT")
    assert Path("out/y.txt").read_text() == '"a"\n"b c"\n"\\u00e9\\n"\n"longer"\n'
    assert_refused(atc, ["run", model, "--input=x.npy", "--output=out", "--outfmt=BIN"], "E10001", "text")


def test_a_data_set_with_no_rows_gives_empty_outputs(atc):
    np.save("x.npy", floats(0, 3))
    run(atc, artifact(NOISY), "--input=x.npy", "--batch_size=4", "--output=out")
    assert np.load("out/y.npy").shape == (0, 3)


@pytest.mark.parametrize(
    "words",
    [
        ["--input=y.npy", "--output=."],
        ["--input=y.npy", "--output=link", "--batch_size=1"],
        ["--input=y", "--output=."],
        ["--input=y", "--output=y"],
        ["--input=y.npy", "--receipt=y.npy"],
        ["--input=y", "--receipt=y/s0.npz"],
        ["--input=y.npy", "--receipt=m.om"],
        ["--input=y.npy", "--output=out", "--receipt=out/y.npy"],
    ],
    ids=str,
)
def test_nothing_that_is_read_is_replaced(atc, words):
    np.save("y.npy", floats(2, 3))
    save_samples("y", floats(2, 3))
    Path("link").symlink_to(".")
    assert_refused(atc, ["run", artifact(NOISY), *words], "E10001")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_data_set_is_never_held_whole(atc, save):
    model, x = identity("float[N, 4096]"), np.ones((1024, 4096), np.float32)
    save("x.npz", x=x)
    save("few.npz", x=x[:16])
    run_files(model, "few.npz", batch_size=8)  # A warm-up, so that imports and kernels do not count.
    tracemalloc.start()
    try:
        run_files(model, "x.npz", "out", batch_size=8)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert_same_bytes(np.load("out/y.npy"), x)


@pytest.mark.parametrize(
    ("text", "shape", "size"),
    [
        ("g (float[N, 3] x) => (float[N, 3] y) { n = RandomNormal<shape = [3]>()  y = Add(x, n) }", (6, 3), 3),
        ("g (float[N, 3] x) => (float[N, 3] y) { n = RandomNormal<shape = [1, 3]>()  y = Add(x, n) }", (6, 3), 1),
        (NOISY.replace("N, 3", "T, batch"), (2, 6), 2),
    ],
    ids=["vector", "one row", "batch on axis 1"],
)
def test_a_random_tensor_whose_axis_0_only_happens_to_match_the_batch_is_refused(atc, text, shape, size):
    np.save("x.npy", floats(*shape))
    words = artifact(text), "--input=x.npy"
    assert_refused(atc, ["run", *words, f"--batch_size={size}"], "E10001", "Axis 0 of a random tensor")
    run(atc, *words)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[N, 3] x) => (float[N, 3] y) { y = Squeeze(x) }",
        "g (float[N, 3] x) => (float[N] y) <int64[1] a = {1}> { top = ReduceMax(x, a)  y = Squeeze(top) }",
    ],
    ids=["rows", "numbers"],
)
def test_a_batch_axis_that_is_squeezed_out_of_one_row_comes_back(atc, text):
    np.save("x.npy", floats(5, 3))
    save_samples("samples", floats(5, 3))
    expected = whole_digest(atc, artifact(text), "--input=x.npy")
    for name, *words in ("samples",), ("samples", "--batch_size=2"), ("x.npy", "--batch_size=1"):
        assert whole_digest(atc, "m.om", f"--input={name}", *words) == expected


def test_a_fixed_batch_is_joined_along_its_own_axis(atc):
    np.save("x.npy", x := floats(7, 3))
    model = artifact("g (float[3, 3] x) => (float[3, 3] y) { y = Transpose(x) }")
    run(atc, model, "--input=x.npy", "--batch_size=3", "--output=out")
    assert_same_bytes(np.load("out/y.npy"), x.T)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Unsqueeze(x, zero)", lambda x: x[None]),
        ("y = Unsqueeze(x, one)", lambda x: x[:, None]),
        ("t = Transpose(x)  y = Unsqueeze(t, zero)", lambda x: x.T[None]),
        ("t = Transpose(x)  u = Unsqueeze(t, zero)  y = Squeeze(u)", lambda x: x.T),
    ],
    ids=["axis 1", "axis 0", "axis 2", "squeezed"],
)
def test_a_fixed_batch_of_1_is_joined_as_a_dynamic_one_is(atc, level, body, expected):
    np.save("x.npy", x := floats(7, 3))
    save_samples("samples", x)
    declared = ", ".join("?" * expected(x).ndim)
    text = f"g (float[N, 3] x) => (float[{declared}] y) <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{ {body} }}"
    digests = set()
    for shape in "x:-1,3", "x:1,3":
        model = artifact(text, level, input_shape=shape)
        assert "could be" not in run(atc, model, "--input=x.npy", "--batch_size=1", "--output=out").err
        assert_same_bytes(np.load("out/y.npy"), expected(x))
        digests |= {run_files(model, "x.npy", batch_size=1).digest, run_files(model, "samples").digest}
    assert len(digests) == 1


@pytest.mark.parametrize("shape", ["1, 1, 3", "1, 1, -1"])
def test_a_batch_axis_that_stays_a_guess_gets_a_notice(atc, shape):
    np.save("x.npy", x := floats(7, 3))
    model = artifact(f"g (float[1, 3] x) => (float[1, 1, 3] y) <int64[3] s = {{{shape}}}> {{ y = Reshape(x, s) }}")
    words = model, "--input=x.npy", "--batch_size=1", "--output=out"
    assert "axes [0, 1] of 'y'" in run(atc, *words).err
    assert_same_bytes(np.load("out/y.npy"), x[:, None])
    assert "could be" not in run(atc, *words, "--batch_axis=y:1").err
    assert_same_bytes(np.load("out/y.npy"), x[None])


@pytest.mark.parametrize("words", [[], ["--batch_size=2"]], ids=str)
@pytest.mark.parametrize("declared", ["N, 3", "N, T"])
def test_an_empty_sample_is_named(atc, declared, words):
    Path("set").mkdir()
    for index, rows in enumerate([0, 1, 0, 1]):
        floats(rows, 3).tofile(f"set/{index}.bin")
    model = identity(f"float[{declared}]")
    err = run(atc, model, "--input=set", "--output=out", *words).err
    assert [f"'set/{index}.bin' is empty" in err for index in range(4)] == [True, False, True, False]
    assert [np.load(f"out/y/{index}.npy").size for index in range(4)] == [0, 3, 0, 3]


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (33, 1, 17), (2, 300), (300, 2), (3, 4, 5, 6)], ids=str)
@pytest.mark.parametrize("dtype", ["u1", ">f8", "U3"])
def test_fortran_order_is_read_in_rows_along_every_axis(tmp_path, monkeypatch, shape, dtype):
    monkeypatch.setattr(transposition, "TILE_BYTES", 100)
    monkeypatch.setattr(transposition, "_CACHED_BYTES", 30)
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, order="F")
    np.save(tmp_path / "x.npy", x)
    with ExitStack() as files:
        stored = stored_arrays.open_npy("x", files.enter_context((tmp_path / "x.npy").open("rb")), files)
        assert stored.whole().tobytes() == x.tobytes()
        for axis, size in enumerate(shape):
            assert np.array_equal(stored.rows(axis, size // 2, size), x.take(range(size // 2, size), axis))
        assert b"".join(chunk.tobytes() for chunk in stored.chunks()) == x.tobytes()


def test_fortran_order_is_read_once_and_in_long_runs(monkeypatch):
    class Counting(io.BytesIO):
        def read(self, size):
            sizes.append(size)
            return super().read(size)

    monkeypatch.setattr(transposition, "TILE_BYTES", 4 * 64 * 64)
    x, sizes = floats(256, 2048), []
    stored = stored_arrays.StoredArray("x", Counting(x.tobytes("F")), files := ExitStack(), x.dtype, x.shape, True)
    with files:
        assert_same_bytes(np.concatenate([stored.rows(0, row, row + 1) for row in range(256)]), x)
    assert sum(sizes) == x.nbytes and min(sizes) == 4 * 64


def test_a_model_that_mixes_its_rows_gets_a_notice(atc):
    np.save("x.npy", floats(6, 3))
    words = "--input=x.npy", "--batch_size=4"
    mixing = artifact("g (float[N, 3] x) => (float[N, 3] y) { y = Softmax<axis = 0>(x) }")
    assert "'y' depends on the other rows" in run(atc, mixing, *words).err
    assert "depends" not in run(atc, artifact(NOISY), *words).err


def test_batches_are_advised_only_where_they_would_help(atc):
    np.save("x.npy", floats(6, 4))
    result = atc("run", artifact(NOISY), "--input=x.npy")
    assert result.err.startswith("E23001") and "--batch_size" not in result.err
