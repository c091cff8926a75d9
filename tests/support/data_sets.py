"""Small models and data for the tests of `run`."""

import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.support import compile_model, parse

NOISY = "g (float[N, 3] x) => (float[N, 3] y) { n = RandomNormalLike(x)  y = Add(x, n) }"
PAIR = "g (float[N, 3] a, int64[N, T] b) => (float[N, 3] y, int64[N, T] z) { y = Neg(a)  z = Neg(b) }"


@cache
def _artifact(text, level, options):
    with TemporaryDirectory() as folder:
        return compile_model(parse(text), folder, level, **dict(options)).read_bytes()


def artifact(text, level=2, path="m.om", **options):
    Path(path).write_bytes(_artifact(text, level, tuple(options.items())))
    return path


def identity(declared, level=2):
    return artifact(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", level)


def floats(*shape):
    return np.random.RandomState(0).uniform(-1, 1, shape).astype(np.float32)


def save_samples(folder, samples, name="x"):
    Path(folder).mkdir(parents=True)
    for index, sample in enumerate(samples):
        np.savez(Path(folder, f"s{index}.npz"), **{name: sample})


def run(atc, *words):
    result = atc("run", *words)
    assert result.status == 0, result.err
    return result


def whole_digest(atc, *words):
    result = run(atc, *words)
    return re.search(r"^([0-9a-f]{64})  digest of the whole result$", result.out + result.err, re.MULTILINE)[1]
