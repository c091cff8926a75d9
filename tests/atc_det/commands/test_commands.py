"""The command line: options, closing lines, files and error messages."""

import shutil
from pathlib import Path

import onnx
import pytest

import atc_det
from atc_det.runtime import artifact
from tests.support import EXAMPLES, parse
from tests.support.command_line import LEVEL_2, assert_refused, files
from tests.support.processes import python


@pytest.mark.parametrize(
    ("deterministic", "level", "expected"),
    [(None, None, 0), (0, None, 0), (None, 0, 0), (0, 0, 0), (1, 1, 1), (1, 2, 2), (1, None, 1)],
)
def test_valid_pairs_choose_the_level(atc, deterministic, level, expected):
    given = {"deterministic": deterministic, "deterministic_level": level}
    status, out, err = atc("--model=x.onnx", *(f"--{name}={v}" for name, v in given.items() if v is not None))
    assert status == 0 and out.splitlines()[-1].startswith("ATC run success")
    assert artifact.read(Path("x.om")).manifest.level == expected
    assert len(err.splitlines()) == ((deterministic, level) == (1, None))
    assert atc_det.compile("x.onnx", "api", **given).read_bytes() == Path("x.om").read_bytes()


@pytest.mark.parametrize("pair", [(1, 0), (0, 1), (0, 2), (None, 1), (None, 2)])
def test_invalid_pairs_name_both_options(atc, pair):
    words = [f"--{n}={v}" for n, v in zip(("deterministic", "deterministic_level"), pair, strict=True) if v is not None]
    assert_refused(atc, ["--model=x.onnx", *words], "E10001", "--deterministic=1 with --deterministic_level=1 or 2")
    with pytest.raises(atc_det.AtcError) as caught:
        atc_det.compile("x.onnx", deterministic=pair[0], deterministic_level=pair[1])
    assert caught.value.code == "E10001"


@pytest.mark.parametrize(
    ("words", "code", "phrase"),
    [
        ([], "E10004", "--model"),
        (["--model"], "E10004", "--model has no value"),
        (["--model=x.onnx", "--deterministic=2"], "E10001", "0 or 1"),
        (["--model=x.onnx", "--deterministic=yes"], "E10001", "0 or 1"),
        (["--model=x.onnx", "--deterministic=1", "--deterministic_level=3"], "E10001", "0, 1 or 2"),
        (["--model=x.onnx", "--deterministic=1", "--deterministic_level", "-1"], "E10001", "0, 1 or 2"),
        (["--model=x.onnx", "--deterministic=1", "--deterministic_level="], "E10001", "0, 1 or 2"),
        (["--model=x.onnx", "--framework=3"], "E10007", "TensorFlow"),
        (["--model=x.onnx", "--framework=onnx"], "E10007", "--framework=5"),
        (["--model=x.onnx", "--log=loud"], "E10001", "'null'"),
        (["--model=x.onnx", "--seed=-1"], "E10001", "--seed"),
        (["--model=x.onnx", "--ouptut=y"], "E10001", "Did you mean --output?"),
        (["--model=x.onnx", "--level=2"], "E10001", "Did you mean --deterministic_level?"),
        (["--model=x.onnx", "--det=1"], "E10001", "--deterministic or --deterministic_level"),
        (["--model=x.onnx", "--output="], "E10001", "--output"),
        (["--model=x.onnx", "stray"], "E10001", "stray"),
        (["x.onnx"], "E10001", "--model=FILE"),
        (["--model=absent.onnx"], "E20001", "absent.onnx"),
        (["--model=."], "E20001", "directory"),
        (["--model=feeds.npz"], "E21001", "ZIP"),
        (["--model=x.onnx", "--output=feeds.npz/y"], "E20002", "feeds.npz/y.om"),
        (["run", "x.onnx", "--input=feeds.npz"], "E22001", "atc-det --model"),
        (["run", "absent.om"], "E20001", "absent.om"),
        (["inspect"], "E10001", "ARTIFACT"),
    ],
)
def test_bad_command_lines(atc, words, code, phrase):
    assert_refused(atc, words, code, phrase)


@pytest.mark.parametrize(
    ("contents", "phrase"),
    [
        (b"", "empty"),
        (b"hello\n", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        ((EXAMPLES / "encoder.onnx").read_bytes()[:5000], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_onnx_leave_the_last_output_whole(atc, contents, phrase):
    Path("x.om").write_bytes(b"the previous output")
    Path("x.onnx").write_bytes(contents)
    assert_refused(atc, ["--model=x.onnx", *LEVEL_2], "E21001", phrase)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_unsupported_operators_are_listed_at_once(atc, level):
    text = "g (float[2] x) => (float[2] y) { a = acme.Warp(x)  b = Relu(a)  c = acme.Weft(b)  y = acme.Warp(c) }"
    onnx.save(parse(text, domains=', "acme": 1'), "x.onnx")
    words = ["--model=x.onnx", f"--deterministic={int(level > 0)}", f"--deterministic_level={level}"]
    assert_refused(atc, words, "E21003", "acme::Warp", "'a', 'y'", "acme::Weft", "'c'")
    assert "Relu" not in atc(*words).err


@pytest.mark.parametrize(
    "words",
    [
        "--model x.onnx --deterministic 1 --deterministic_level 2 --framework 5",
        "-model=x.onnx -deterministic=1 -deterministic-level=2",
        "compile --model=x.onnx --fr=5 --deterministic=1 --deterministic_l=1 --deterministic_l=2",
    ],
)
def test_spellings(atc, words):
    assert atc(*words.split()).status == 0
    assert artifact.read(Path("x.om")).manifest.level == 2


@pytest.mark.parametrize(
    ("output", "path"),
    [
        ("a/b/y", "a/b/y.om"),
        ("y.om", "y.om"),
        ("y.v2", "y.v2.om"),
        (".", "x.om"),
        ("a/", "a/x.om"),
        ("a/.", "a/x.om"),
        ("~/y", "home/y.om"),
        ("y\r", "y.om"),
    ],
)
def test_output_names(atc, monkeypatch, output, path):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    assert atc("--model=x.onnx", f"--output={output}").status == 0
    assert set(files()) == {Path("x.onnx"), Path("feeds.npz"), Path(path)}


def test_an_output_never_replaces_its_source(atc):
    shutil.copy("x.onnx", "y.om")
    assert_refused(atc, ["--model=y.om"], "E10001", "would replace the model")
    atc("--model=x.onnx")
    assert_refused(atc, ["inspect", "x.om", "--onnx=x.om"], "E10001", "would replace the artifact")


def test_log_and_seed(atc):
    assert "After lower" in atc("--model=x.onnx", *LEVEL_2, "--log=info", "--seed=7").err
    assert artifact.read(Path("x.om")).manifest.options["seed"] == 7
    assert atc("--model=x.onnx", "--deterministic=1", "--log=null").err == ""


def test_dump_graph_writes_valid_onnx_after_each_pass(atc, monkeypatch):
    atc("--model=x.onnx", *LEVEL_2, "--dump_graph=dumps")
    kinds = {}
    for path in sorted(Path("dumps").iterdir()):
        onnx.checker.check_model(path)
        kinds[path.stem.partition("_")[2]] = {node.op_type for node in onnx.load(path).graph.node}
    assert "MatMul" in kinds["check"] and "StrictMatMul" in kinds["lower"] - kinds["normalise"]
    monkeypatch.setenv("DUMP_GE_GRAPH", "2")
    atc("--model=x.onnx", *LEVEL_2)
    assert len(list(Path().glob("x.*_*.onnx"))) == len(kinds)


def test_a_real_process_exits_with_255_and_no_traceback(tmp_path):
    result = python("-m", "atc_det", "--model=absent.onnx", cwd=tmp_path, check=False)
    assert (result.returncode, result.stderr[:7], result.stdout[:14]) == (255, "E20001:", "ATC run failed")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("command", ["batch", "inspect"])
def test_help_shows_no_python_types(atc, command):
    status, out, _ = atc(command, "--help")
    assert status == 0 and "Arguments:" in out and "<" not in out


def test_help_and_option_errors_load_neither_onnx_nor_numba():
    script = (
        "import sys; from atc_det.commands.main import main; main(['--help']); main(['--model=x', '--log=x']);"
        "assert not {'onnx', 'numba', 'onnxruntime'} & set(sys.modules)"
    )
    assert "inspect" in python("-c", script).stdout
