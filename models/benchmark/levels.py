"""Kinds of work on their own: where level 1's freedom counts, a depthwise network, large batches, and AVX2."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from atc_det.verification.targets import HASWELL
from models.benchmark import engines, graphs
from models.benchmark.engines import heading, medians, row
from models.benchmark.workloads import rows, tokens
from models.fetch import Feeds, real_model

SUM = "axes = Constant<value_ints = [1]>()  y = ReduceSum(x, axes)"
KINDS: dict[str, Callable[[str], tuple[Path, Feeds]]] = {
    "MatMul, 1 x 200,000 x 1": lambda folder: graphs.write(
        folder, "y = MatMul(x, w)", {"x": (1, 200_000)}, w=(200_000, 1)
    ),
    "MatMul, 8 x 100,000 x 16": lambda folder: graphs.write(
        folder, "y = MatMul(x, w)", {"x": (8, 100_000)}, w=(100_000, 16)
    ),
    "ReduceSum, 100,000 rows of 8": lambda folder: graphs.write(folder, SUM, {"x": (100_000, 8)}),
    "ReduceSum, 20,000 rows of 64": lambda folder: graphs.write(folder, SUM, {"x": (20_000, 64)}),
    "MobileNetV2's layers, batch 1": graphs.depthwise_network,
}


def matmul_rate() -> float:
    """In GFLOP/s, on the processor that this process compiles for."""
    with tempfile.TemporaryDirectory() as folder:
        model, feeds = graphs.write(folder, "y = MatMul(x, w)", {"x": (1024, 1536)}, w=(1536, 768))
        return 2e-9 * 1024 * 1536 * 768 / medians([partial(engines.ours(model), feeds)], turns=3)[0]


def main() -> None:
    heading("Work", "Level 2, ms", "Level 1", "ONNX Runtime", "Level 2 / ONNX Runtime", "Level 1 / level 2")
    for title, make in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            model, feeds = make(folder)
            opened = engines.ours(model), engines.ours(model, 1), engines.onnx_runtime(model)
        strict, plain, peer = (seconds * 1e3 for seconds in medians([partial(engine, feeds) for engine in opened], 5))
        row(title, strict, plain, peer, f"{strict / peer:.2f}", f"{plain / strict:.2f}")

    print()
    heading("At level 2", "Ratio")
    for title, pair in {
        "minilm": (tokens("minilm", 8, 128), tokens("minilm", 80, 128)),
        "resnet50": (rows("resnet50", 2), rows("resnet50", 20)),
    }.items():
        model, feeds = real_model(title)
        engine = engines.ours(model)
        small, large = medians([workload.prepare(engine, feeds) for workload in pair], 5)
        row(f"{title}: time for a sample at ten times the batch", f"{large / 10 / small:.2f}")
    command = [sys.executable, "-c", f"import {__name__} as m; print(m.matmul_rate())"]
    turns = [
        [float(subprocess.check_output(command, env=os.environ | each)) for each in (HASWELL, {})] for _ in range(5)
    ]
    narrow, native = map(statistics.median, zip(*turns, strict=True))
    row(
        f"MatMul's rate with AVX2 ({narrow:.0f} GFLOP/s) over that with all the processor has ({native:.0f})",
        f"{narrow / native:.2f}",
    )
