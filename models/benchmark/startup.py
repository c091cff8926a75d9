"""Whole commands, from the start of their process."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from models.benchmark.engines import heading, medians, row
from models.fetch import real_model
from models.make_examples import FOLDER

LEVEL_2 = "--deterministic=1", "--deterministic_level=2"


def python(*arguments: object, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> None:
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
        times.append(atc("run", f"{folder}/minilm.om", f"--input={feeds}", ATC_DET_CACHE_DIR=f"{folder}/cache"))
    titles = "running a small model", "compiling minilm", "compiling smollm2", "running minilm on an empty kernel cache"
    for title, seconds in zip(titles, times, strict=True):
        row(title, seconds, f"{seconds / floor:.1f}")
