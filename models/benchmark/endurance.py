"""Memory over many calls with varying shapes, and processor time at rest. Each engine has a process of its own."""

import subprocess
import sys
import time

import numpy as np

from atc_det.runtime.system.machine import own_memory
from models.benchmark import engines
from models.benchmark.engines import heading, row
from models.make_examples import FOLDER

CALLS = 100_000
MODEL = FOLDER / "encoder.onnx"
ENGINES = {"Level 2": engines.ours, "ONNX Runtime": engines.onnx_runtime}


def _measure_here(name: str, calls: int) -> None:
    engine, sample, random = ENGINES[name](MODEL), dict(np.load(MODEL.with_suffix(".npz"))), np.random.default_rng(0)
    longest = next(iter(sample.values())).shape[1]
    for call in range(1, calls + 1):
        shape = random.integers(1, 33), random.integers(1, longest + 1)  # Far more shapes than plans are kept.
        engine({input_name: np.resize(array, shape) for input_name, array in sample.items()})
        if call in (calls // 10, calls):
            print(own_memory() / 2**20)
    before = time.process_time()
    time.sleep(1)
    print(1000 * (time.process_time() - before))


def main(calls: int = CALLS) -> None:
    heading(
        "Engine", f"MiB after {calls // 10:,} calls", f"After {calls:,}", "Ratio", "Processor ms in the next second"
    )
    for name in ENGINES:
        output = subprocess.check_output([sys.executable, "-m", "models.benchmark.endurance", str(calls), name])
        early, late, idle = map(float, output.split())
        row(name, early, late, f"{late / early:.3f}", idle)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        _measure_here(sys.argv[2], int(sys.argv[1]))
    else:
        main(*map(int, sys.argv[1:]))
