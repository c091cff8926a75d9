"""Processor time for each node of a very large graph, as a ratio to that of a graph an eighth of its size."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from models.benchmark import engines
from models.benchmark.engines import heading, row
from models.large_graphs import FEEDS, GRAPHS

NODES = 60_000


def _seconds(model: onnx.ModelProto) -> np.ndarray:
    """To compile it, and to open it and run it once."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "model.onnx"))
        start = time.process_time()
        path = engines.compiled(source, folder)
        compiled = time.process_time()
        engines.artifact(path)(FEEDS)
        return np.diff([start, compiled, time.process_time()])


def main(nodes: int = NODES) -> None:
    heading(f"Graph of {nodes:,} nodes", "Compiling, s", "Ratio for a node", "First run, s", "Ratio for a node")
    for name, make in GRAPHS.items():
        _seconds(make(100))  # Loads the kernels.
        small, large = _seconds(make(nodes // 8)), _seconds(make(nodes))
        ratios = large / small / 8
        row(name.replace("_", " "), large[0], f"{ratios[0]:.2f}", large[1], f"{ratios[1]:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
