"""Peak resident memory, each engine in a process of its own, above that of the same engine on a one-node model."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from models.benchmark import engines, graphs
from models.benchmark.engines import heading, row
from models.benchmark.workloads import WORKLOADS
from models.fetch import real_model

ATTENTION = "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)"


def _peak_here(path: str, feeds_path: str, title: str) -> None:
    engine = engines.artifact(Path(path)) if path.endswith(".om") else engines.onnx_runtime(Path(path))
    feeds = dict(np.load(feeds_path))
    call = WORKLOADS[title].prepare(engine, feeds) if title else lambda: engine(feeds)
    for _ in range(2):
        call()
    # Unlike getrusage's, this peak does not start from the parent's.
    print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)


def peaks(model: Path, feeds: dict[str, np.ndarray], title: str = "") -> np.ndarray:
    """Ours and ONNX Runtime's, in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/feeds.npz", allow_pickle=False, **feeds)
        ours = engines.compiled(model, folder)
        commands = [[sys.executable, "-m", __name__, str(path), f"{folder}/feeds.npz", title] for path in (ours, model)]
        if not title or WORKLOADS[title].units == 1:
            subprocess.check_output(commands[0])  # Compiling a missing kernel would count.
        return np.array([float(subprocess.check_output(command)) for command in commands])


def main() -> None:
    heading("Workload", "Level 2, MiB", "ONNX Runtime", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        floor = peaks(*graphs.write(folder, "y = Relu(x)", {"x": (1,)}))
        row("the baseline: a model of one node", *floor, f"{floor[0] / floor[1]:.2f}")
        for title, workload in WORKLOADS.items():
            strict, peer = peaks(*real_model(workload.model), title) - floor
            row(title, strict, peer, f"{strict / peer:.2f}")
        for length in 4000, 8000, 16000:
            shapes = {"q": (1, length, 64), "k": (1, 64, length), "v": (1, length, 64)}
            strict, peer = peaks(*graphs.write(folder, ATTENTION, shapes)) - floor
            row(f"one attention head over {length:,} tokens", strict, peer, f"{strict / peer:.2f}")


if __name__ == "__main__":
    _peak_here(*sys.argv[1:])
