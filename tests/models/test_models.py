"""The contract on whole models: the examples, the real minilm, and with `-m large` the exported ones."""

import platform
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import atc_det
from atc_det.formats.digests import digest_array
from models import make_examples
from tests.support import (
    EXAMPLES,
    assert_same_bytes,
    large,
    level_options,
    named_model,
    onnx_runtime,
    open_named,
    relative_error,
    rows,
)
from tests.support.processes import GENERIC, HASWELL, digests, python

SMALL = ["encoder", "convnet", "decoder"]
LARGE = ["minilm_pooled", "minilm_pooled_op23", "resnet50", "vit", "distilgpt2", "smollm2", "whisper_tiny_encoder"]
SLOW = ["whisper_tiny_encoder", "smollm2"]


class Case(NamedTuple):
    name: str
    source: Path
    feeds: dict
    artifacts: list[Path]
    sample_file: Path

    def session(self, level=2, threads=2):
        return atc_det.InferenceSession(self.artifacts[level], threads)

    def sample_digests(self, level):
        return [
            digest_array(result).sha256 for result in self.session(level).run(None, dict(np.load(self.sample_file)))
        ]


@pytest.fixture(scope="module", params=[*SMALL, "minilm", *large(*LARGE)])
def case(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp(request.param)
    source, feeds = named_model(name)
    artifacts = [atc_det.compile(source, folder / str(level), **level_options(level)) for level in range(3)]
    np.savez(folder / "sample.npz", **rows(feeds, slice(None if name in SMALL else 1)))
    yield Case(name, source, feeds, artifacts, folder / "sample.npz")
    for path in artifacts:
        path.unlink()


@pytest.mark.parametrize("level", [0, 1, 2])
def test_close_to_onnx_runtime(case, level):
    results = case.session(level).run(None, case.feeds)
    for actual, expected in zip(results, onnx_runtime(case.source, case.feeds), strict=True):
        assert relative_error(actual, expected) < 1e-4


def test_a_sample_is_the_same_in_any_row_of_any_batch(case):
    session, random = case.session(), np.random.default_rng(0)
    count = len(next(iter(case.feeds.values())))
    alone = [session.run(None, rows(case.feeds, [index])) for index in range(count)]
    assert len({digest_array(results[0]).sha256 for results in alone}) == count
    for size in range(2, 68) if case.name in SMALL else (2, 3, 7) if case.name in SLOW else (2, 3, 7, 16, 67):
        chosen = random.integers(count, size=size)
        expected = [np.concatenate(parts) for parts in zip(*(alone[index] for index in chosen), strict=True)]
        assert_same_bytes(session.run(None, rows(case.feeds, chosen)), expected)


@pytest.mark.parametrize("level", [1, 2])
def test_runs_and_thread_counts_agree(case, level):
    expected = case.session(level, threads=1).run(None, case.feeds)
    for threads in 2, 8:
        session = case.session(level, threads)
        for _ in range(2):
            assert_same_bytes(session.run(None, case.feeds), expected)


@pytest.mark.parametrize("level", [1, 2])
def test_another_process_agrees(case, level):
    assert digests(case.artifacts[level], case.sample_file, "--threads=3") == case.sample_digests(level)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 targets")
@pytest.mark.processors
@pytest.mark.parametrize("target", [HASWELL, GENERIC], ids=["haswell", "generic"])
def test_other_processors_agree(case, target):
    assert digests(case.artifacts[2], case.sample_file, **target) == case.sample_digests(2)


def test_the_comparison_can_fail():
    """Level 1 differs from level 2 here only by adding the tokens' states in float32, in another order."""
    plain, strict = (open_named("encoder", level).run(None, named_model("encoder")[1]) for level in (1, 2))
    with pytest.raises(AssertionError, match="elements differ"):
        assert_same_bytes(plain, strict)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 targets")
def test_the_targets_really_get_other_instructions():
    script = (
        "from atc_det.runtime.kernels import elementwise as e; from atc_det.runtime.kernels.native import jit;"
        "from atc_det.runtime.kernels.maths.exponential import exp; import numpy;"
        "x = numpy.dtype('f4'), int, int; print(b'fmaf' in jit.object_code(e.apply, (exp, int, int, x, (x,)), 'k'))"
    )
    assert [python("-c", script, **target).stdout for target in (HASWELL, GENERIC)] == ["False\n", "True\n"]


def test_the_examples_are_what_their_generator_makes():
    for name, (model, feeds) in make_examples.examples().items():
        assert (EXAMPLES / f"{name}.onnx").read_bytes() == model.SerializeToString()
        assert_same_bytes(list(np.load(EXAMPLES / f"{name}.npz").values()), list(feeds.values()))


def test_the_demo_shows_one_digest_at_level_2():
    alone, batched = (line for line in python("-m", "models.demo").stdout.splitlines() if line.startswith("level 2"))
    assert alone.split()[-1] in batched.split()
