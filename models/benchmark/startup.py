"""Whole commands, from the start of their process."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import atc_det
from atc_det import passes, runtime
from models.benchmark.engines import heading, medians, row
from models.fetch import real_model
from models.make_examples import FOLDER

LEVEL_2 = "--deterministic=1", "--deterministic_level=2"
# What `atc-det run` does for one batch.
ON_ONNX_RUNTIME = """
import hashlib, sys, numpy, onnxruntime
for output in onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2]))):
    print(hashlib.sha256(output.tobytes()).hexdigest())
"""


def python(*arguments: object, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> None:
    for package in atc_det, passes, runtime:  # As pip does for the peer, but not for an editable install.
        compileall.compile_dir(package.__path__[0], quiet=1)
    atc = partial(python, "-m", "atc_det")
    heading("Command", "Seconds", "Over `python -c 'import numba'`")
    with tempfile.TemporaryDirectory() as folder:
        minilm, feeds = real_model("minilm")[0], real_model("minilm")[0].with_name("inputs.npz")
        atc(f"--model={FOLDER / 'encoder.onnx'}", f"--output={folder}/small", *LEVEL_2)
        floor, *times = medians(
            [
                partial(python, "-c", "import numba"),
                partial(atc, "run", f"{folder}/small.om", f"--input={FOLDER / 'encoder.npz'}"),
                partial(atc, f"--model={minilm}", f"--output={folder}/minilm", *LEVEL_2),
                partial(atc, f"--model={real_model('smollm2')[0]}", f"--output={folder}/smollm2", *LEVEL_2),
            ],
            turns=3,
        )
        run = partial(atc, "run", f"{folder}/minilm.om", f"--input={feeds}")
        warm, theirs = medians([run, partial(python, "-c", ON_ONNX_RUNTIME, minilm, feeds, ORT_DISABLE_TELEMETRY="1")])
        cold = run(ATC_DET_CACHE_DIR=f"{folder}/cache")
        alone = run("--threads=1", ATC_DET_CACHE_DIR=f"{folder}/another")
    titles = "running a small model", "compiling minilm", "compiling smollm2"
    for title, seconds in zip(titles, times, strict=True):
        row(title, seconds, f"{seconds / floor:.1f}")
    print()
    heading("Running minilm", "Seconds", "Over a script on ONNX Runtime")
    row("a script on ONNX Runtime", theirs, "1.00")
    for title, seconds in ("warm", warm), ("on an empty kernel cache", cold), ("the same with `--threads=1`", alone):
        row(title, seconds, f"{seconds / theirs:.2f}")
