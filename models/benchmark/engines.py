"""The engines that are compared, behind one call, and the tables that report on them."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from atc_det.timing import time_interleaved

THREADS = 2
Engine: TypeAlias = Callable[[dict[str, Any]], list[Any]]


def compiled(model: Path, folder: str, level: int = 2, **options: Any) -> Path:
    import atc_det

    return atc_det.compile(
        model, f"{folder}/{model.stem}", deterministic=1, deterministic_level=level, log="error", **options
    )


def artifact(path: Path) -> Engine:
    import atc_det

    session = atc_det.InferenceSession(path, THREADS)
    return lambda feeds: session.run(None, feeds)


def ours(model: Path, level: int = 2) -> Engine:
    with tempfile.TemporaryDirectory() as folder:
        return artifact(compiled(model, folder, level))


def onnx_runtime(model: Path) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    return lambda feeds: list(session.run(None, feeds))


def openvino(model: Path) -> Engine:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Importing it would report to its maker.
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS, "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).to_tuple())


def medians(calls: Sequence[Callable[[], object]], turns: int = 7) -> list[float]:
    """Each call's median over the turns of its median within a turn, in seconds."""
    return [statistics.median(map(statistics.median, own)) for own in time_interleaved(calls, turns, seconds=0.3)]


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 100
            else f"{cell:.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        ),
        "|",
        flush=True,
    )


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))
