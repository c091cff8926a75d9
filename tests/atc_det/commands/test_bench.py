"""`bench` and `warmup`. Only what they report is checked, never how long anything takes."""

import re

import onnx
import pytest

import atc_det
from atc_det.commands.main import main
from tests.support import EXAMPLES, compile_model, level_options, named_model, parse
from tests.support.processes import python


@pytest.fixture
def encoder(tmp_path):
    return compile_model(onnx.load(EXAMPLES / "encoder.onnx"), tmp_path)


def test_bench_reports_latency_a_peer_and_a_profile(encoder, capsys):
    words = [f"--input={EXAMPLES / 'encoder.npz'}", f"--model={EXAMPLES / 'encoder.onnx'}", "--seconds=0", "--nodes=99"]
    assert main(["bench", str(encoder), *words]) == 0
    out = capsys.readouterr().out
    for engine in "level 2", "ONNX Runtime":
        calls, *percentiles, rate = map(float, re.search(rf"^{engine} +(\d.*)$", out, re.MULTILINE)[1].split())
        assert calls == 5 and 0 < percentiles[0] <= percentiles[1] <= percentiles[2] and rate > 0
    shares = re.findall(r"([\d.]+)%  \w+ \w+$", out, re.MULTILINE)
    assert sum(map(float, shares)) == pytest.approx(100, abs=2) and "StrictAttentionBlock scores" in out


@pytest.mark.parametrize("name", ["encoder", "convnet", "decoder"])
def test_bench_generates_feeds(name, tmp_path, capsys):
    assert main(["bench", str(compile_model(onnx.load(named_model(name)[0]), tmp_path)), "--seconds=0"]) == 0
    assert re.match(r"Feed \w+: \w+ \[1, ", capsys.readouterr().out)


def test_bench_counts_samples_along_the_batch_axis(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("atc_det.timing.time_interleaved", lambda *_: [[[0.5]]])
    model = parse("g (float[t, batch] x) => (float[t, batch] y) { y = Relu(x) }")
    assert main(["bench", str(compile_model(model, tmp_path))]) == 0
    assert re.search(r"^level 2 .* 2\.0$", capsys.readouterr().out, re.MULTILINE)


def test_bench_refuses_another_source(encoder, capsys):
    assert main(["bench", str(encoder), f"--model={EXAMPLES / 'convnet.onnx'}"]) == 255
    assert "artifact's source" in capsys.readouterr().err


def test_warmup_needs_a_cache_that_it_can_write(encoder):
    result = python("-m", "atc_det", "warmup", check=False, ATC_DET_CACHE_DIR=str(encoder / "cache"))
    assert result.returncode == 255 and result.stderr.startswith("E20002")


def test_after_warmup_common_models_compile_nothing(tmp_path):
    """A process loads each kernel that it needs once, so this needs no empty cache, which takes minutes to fill."""
    script = """
import sys
from atc_det.commands.main import main
from atc_det.runtime.kernels.interface import cache
assert main(["warmup"]) == 0
warm = set(cache._addresses)
assert len(list(cache.folder().glob("*.bin"))) >= len(warm) > 100
for path, feeds in zip(sys.argv[1::2], sys.argv[2::2]):
    assert main(["run", path, f"--input={feeds}"]) == 0
    assert set(cache._addresses) == warm, (path, set(cache._addresses) - warm)
"""
    arguments = []
    for name in "convnet", "decoder", "minilm", "minilm_int8":
        source = named_model(name)[0]
        feeds = source.with_name("inputs.npz") if name.startswith("minilm") else source.with_suffix(".npz")
        arguments += atc_det.compile(source, tmp_path / name, **level_options(2)), feeds
    python("-c", script, *arguments)
