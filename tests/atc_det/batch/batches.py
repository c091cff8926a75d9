"""Helps the tests of `batch`, which run in the `atc` fixture's folder."""

import json
from pathlib import Path

import numpy as np

from atc_det.runtime import artifact
from tests.support import parse


def tiny_model(weight=1.0):
    weights = {"w": np.full(3, weight, np.float32)}
    return parse("g (float[n, 3] x) => (float[n, 3] y) { y = Mul(x, w) }", weights=weights)


def write(path, contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(contents.encode() if isinstance(contents, str) else contents)


def write_models(*paths):
    """No two are equal."""
    for number, path in enumerate(paths):
        write(path, tiny_model(number + 1).SerializeToString())


def batch(atc, *words):
    return atc("batch", "--output=out", "--jobs=0", *words)


def artifacts(folder="out"):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*.om"))


def recorded(path):
    return artifact.read(Path(path)).manifest.options


def report(path="out/batch-report.json"):
    return json.loads(Path(path).read_text())


def statuses():
    """Each job's status, or its error's code."""
    return [job["error"]["code"] if job["error"] else job["status"] for job in report()["jobs"]]
