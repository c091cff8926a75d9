"""Times level 2 beside ONNX Runtime in one run: python -m models.benchmark [PART_OF_A_NAME ...]

The engines take turns, with a pause in which the last one's spinning threads go to sleep.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

import atc_det
from models.fetch import Feeds, real_model

THREADS, TURNS, TURN_SECONDS, PAUSE_SECONDS = 2, 7, 0.4, 0.15


def tokens(batch: int, length: int) -> Callable[[Feeds], Feeds]:
    ids = np.random.RandomState(0).randint(1000, 20000, (batch, length), np.int64)
    full = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return lambda feeds: {name: full[name] for name in feeds}


def rows(batch: int) -> Callable[[Feeds], Feeds]:
    return lambda feeds: {name: array[:batch] for name, array in feeds.items()}


WORKLOADS = {
    "minilm, 1x16 tokens": ("minilm", tokens(1, 16)),
    "minilm, 32x128 tokens": ("minilm", tokens(32, 128)),
    "resnet50, batch 1": ("resnet50", rows(1)),
    "vit, batch 1": ("vit", rows(1)),
}


def turn(session: Any, feeds: Feeds) -> float:
    """The median time of a call, in seconds."""
    time.sleep(PAUSE_SECONDS)
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(name: str, choose: Callable[[Feeds], Feeds]) -> list[float]:
    model, feeds = real_model(name)
    feeds, options = choose(feeds), onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder:
        artifact = atc_det.compile(model, f"{folder}/model", deterministic=1, deterministic_level=2)
        engines = [atc_det.InferenceSession(artifact, THREADS), onnxruntime.InferenceSession(model, options)]
        turns = [[turn(engine, feeds) for engine in engines] for _ in range(1 + TURNS)][1:]  # The first warms up.
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main(wanted: list[str]) -> None:
    print(f"| Workload | Level 2, ms | ONNX Runtime {onnxruntime.__version__}, ms | Ratio |\n| --- | --- | --- | --- |")
    ratios = []
    for title, workload in WORKLOADS.items():
        if not wanted or any(part in title for part in wanted):
            ours, theirs = measure(*workload)
            ratios.append(ours / theirs)
            print(f"| {title} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
