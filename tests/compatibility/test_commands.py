"""Release 1's commands: what they write and print, their exit statuses and their error codes."""

import hashlib
import json
import platform
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import atc_det
from tests.compatibility.test_python_names import DIGEST, LEVEL_2, Y
from tests.support.cluster import dask_cluster
from tests.support.processes import python

LEVEL = "--deterministic=1 --deterministic_level=2"


@pytest.fixture
def call(atc):
    """Runs a command line, checks its exit status, and returns what it printed."""

    def run(line, status=0):
        result = atc(*shlex.split(line))
        assert result.status == status, result
        return result

    return run


@pytest.mark.parametrize(
    ("options", "level"),
    [("", 0), ("--deterministic=1", 1), ("--deterministic=1 --deterministic_level=1", 1), (LEVEL, 2)],
)
def test_compile(call, options, level):
    assert call(f"--model=m.onnx --output=out/ {options}").out.splitlines()[-1].startswith("ATC run success")
    assert atc_det.InferenceSession("out/m.om").level == level


def test_compile_writes_other_files(call, monkeypatch):
    call("--model=m.onnx --soc_version=any --input_shape=x:-1,3 --dump_graph=dumps --check_report=report.json")
    assert Path(f"m_linux_{platform.machine()}.om").read_bytes() == Path("m.om").read_bytes()
    assert Path("report.json").exists() and list(Path("dumps").rglob("*.onnx"))
    before = set(Path().rglob("*.onnx"))
    monkeypatch.setenv("DUMP_GE_GRAPH", "1")
    call("--model=m.onnx")
    assert set(Path().rglob("*.onnx")) > before


def test_image_preprocessing(call):
    Path("aipp.cfg").write_text("""aipp_op {
        aipp_mode: static  input_format: RGB888_U8  related_input_rank: 0  src_image_size_h: 2  src_image_size_w: 3
        crop: true  load_start_pos_h: 1  load_start_pos_w: 2  crop_size_h: 1  crop_size_w: 1  rbuv_swap_switch: true
        mean_chn_0: 1  min_chn_1: 2  var_reci_chn_2: 0.5 }""")
    call("--model=image.onnx --input_shape=x:1,3,1,1 --insert_op_conf=aipp.cfg")
    (y,) = atc_det.InferenceSession("image.om").run(None, {"x": np.arange(18, dtype=np.uint8).reshape(1, 2, 3, 3)})
    assert y.ravel().tolist() == [16, 14, 7.5]


def test_run(call):
    line = f"{hashlib.sha256(Y.tobytes()).hexdigest()}  y  float32 [4, 3]\n"
    total = f"{DIGEST}  digest of the whole result\n"
    _, out, err = call("run m.om --input x=x.npy --output=npy --outfmt=NPY")
    assert out == line and err.endswith(total) and np.load("npy/y.npy").tobytes() == Y.tobytes()
    np.load("x.npy").tofile("x.bin")
    options = "--batch_size=3 --batch_axis=0 --jobs=1 --threads=1 --seed=1 --stream=2 --sample_ids=4,5,6,7"
    assert call(f"run m.om --input=x.bin --input_shape=x:-1,3 --output=bin --outfmt=BIN {options}").out == line + total
    assert Path("bin/y.bin").read_bytes() == Y.tobytes()
    onnx.save_tensor(onnx.numpy_helper.from_array(np.load("x.npy")), "x.pb")
    assert call("run m.om --input=x.pb --output=txt --outfmt=TXT --receipt=r.json").out == line + total
    assert np.loadtxt("txt/y.txt").tolist() == Y.tolist()


def test_run_on_a_folder(call):
    Path("samples").mkdir()
    for number, row in zip((1, 2, 10, 11), np.load("x.npy"), strict=True):
        np.savez(f"samples/s{number}.npz", x=row)
    assert DIGEST in call("run m.om --input=samples --output=out").out
    assert np.load("out/y/s10.npy").tolist() == Y[2:3].tolist()


def test_a_scheduler(call):
    with dask_cluster(workers=1) as cluster:
        assert DIGEST in call(f"run m.om --input=x.npy --scheduler={cluster.address}").out
        call(f"batch m.onnx --output=out {LEVEL} --scheduler={cluster.address}")
    assert Path("out/m.om").read_bytes() == Path("m.om").read_bytes()


def test_inspect(call):
    assert len(call("inspect m.om --summary --onnx=graph.onnx --html=page.html").out) < len(call("inspect m.om").out)
    (node,) = onnx.load("graph.onnx").graph.node
    assert (node.domain, node.op_type) == ("atc_det", "StrictMatMul") and "<html" in Path("page.html").read_text()
    assert "atc_det.sources" in {entry.key for entry in node.metadata_props}


def test_verify(call):
    call("verify m.om --input=x.npy --checks=repeats,batch_size --skip=repeats --batch_axis=0 --seed=1 --threads=1")
    atc_det.compile("mixer.onnx", **LEVEL_2)
    call("verify mixer.om --checks=batch_size", 1)
    call("run m.om --input=x.npy --receipt=r.json")
    call("verify m.om --receipt=r.json")
    call("verify mixer.om --receipt=r.json --input=x.npy", 1)


def test_compare(call):
    call("compare m.om m.onnx --input=x.npy --seed=1 --threads=1 --nodes --html=page.html")
    assert "<html" in Path("page.html").read_text()
    call("compare m.om negated.onnx", 1)


def test_batch(call):
    def statuses(options, status=0):
        call(f"batch m.onnx {options} --output=out --report=r.json {LEVEL}", status)
        return [job["status"] for job in json.loads(Path("r.json").read_text())["jobs"]]

    assert statuses("--jobs=0") == ["compiled"] and Path("out/m.om").read_bytes() == Path("m.om").read_bytes()
    assert statuses("-j 0") == ["up_to_date"]
    assert statuses("-j0 --force") == ["compiled"]
    assert statuses("foreign.onnx -j0", 1) == ["failed", "up_to_date"]


ENTRY = {"model": "m.onnx", "output": "b", "output_dir": "a"}
OTHER_KEYS = {
    "models": "model jobs job",
    "defaults": "default options common",
    "model": "path file source input onnx folder glob model_path onnx_path src",
    "output": "output_path out dst name",
    "output_dir": "output_folder out_dir outdir",
    "description": "comment note notes version _any .any $any #any //any x-any",
}


@pytest.mark.parametrize("key", OTHER_KEYS)
def test_the_keys_of_a_manifest(call, key):
    text = json.dumps({"description": "any", "defaults": LEVEL_2, "models": [ENTRY]})
    for number, spelling in enumerate([key, *OTHER_KEYS[key].split()]):
        Path("zoo.json").write_text(text.replace(f'"{key}"', f'"{spelling}"'))
        call(f"batch zoo.json --output=out{number} -j0")
        assert Path(f"out{number}/a/b.om").read_bytes() == Path("m.om").read_bytes()


@pytest.mark.parametrize(
    ("name", "text"),
    {
        "zoo.toml": 'output = "out"\njobs = 0\n[[models]]\nmodel = "m.onnx"',
        "zoo.yaml": "output: out\njobs: 0\nmodels: {m: m.onnx}",
        "zoo.yml": "output: out\njobs: 0\nmodels: [m.onnx]",
    }.items(),
    ids=["toml", "yaml", "yml"],
)
def test_the_languages_of_a_manifest(call, name, text):
    Path(name).write_text(text)
    call(f"batch {name}")
    assert sorted(path.name for path in Path("out").iterdir()) == ["batch-report.json", "m.om"]


def test_bench_and_warmup(call):
    assert "ONNX Runtime" in call("bench m.om --input=x.npy --threads=1 --model=m.onnx --seconds=0 --nodes=1").out
    call("warmup m.om --input=x.npy")


def test_help_version_and_completion(call, monkeypatch, tmp_path):
    for command in "compile", "run", "inspect", "verify", "compare", "batch", "bench", "warmup":
        assert command in call("--help").out and "--help" in call(f"{command} -h").out
    assert call("--version").out == f"atc-det {atc_det.__version__}\n"
    for shell in "bash", "zsh", "fish", "powershell":
        assert "_ATC_DET_COMPLETE" in call(f"--show-completion {shell}").out
    monkeypatch.setenv("HOME", str(tmp_path))
    call("--install-completion bash")
    assert (tmp_path / ".bashrc").exists()


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("E10001", "--model=m.onnx --deterministic_level=2"),
        ("E10001", "--model=m.onnx --weight=w"),
        ("E10001", "batch m.onnx --output=out --mode=3"),
        ("E10002", "--model=m.onnx --input_shape=x:a,b"),
        ("E10004", "--output=out"),
        ("E10007", "--model=m.onnx --framework=0"),
        ("E10009", "--model=m.onnx --input_shape=x:-1,3 --dynamic_batch_size=1,2 --dynamic_dims=1;2"),
        ("E10016", "--model=m.onnx --out_nodes=absent"),
        ("E20001", "inspect absent.om"),
        ("E20002", "--model=m.onnx --output=junk/m"),
        ("E20005", "verify m.om --receipt=junk"),
        ("E21001", "--model=junk"),
        ("E21002", "--model=invalid.onnx"),
        ("E21003", f"--model=foreign.onnx {LEVEL}"),
        ("E22001", "inspect junk"),
        ("E23001", "run m.om --input=i.npy"),
        ("E23002", "run lookup.om --input=i.npy"),
    ],
)
def test_errors(call, code, line):
    atc_det.compile("lookup.onnx", **LEVEL_2)
    np.save("i.npy", np.array([0, 9]))
    _, out, err = call(line, 255)
    assert f"\n{code}: " in f"\n{err}" and out.startswith("ATC run failed") == line.startswith("--")


def test_a_process_ends_with_the_status(tmp_path):
    def status(*words):
        return python("-m", "atc_det", *words, cwd=tmp_path, check=False).returncode

    assert [status("--version"), status("compare", "m.onnx", "negated.onnx"), status("--absent")] == [0, 1, 255]
