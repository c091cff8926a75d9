"""Both levels beside ONNX Runtime and OpenVINO. Also draws docs/performance.svg."""

import statistics
from pathlib import Path

from models.benchmark import engines
from models.benchmark.engines import heading, medians, row
from models.benchmark.workloads import WORKLOADS, Workload
from models.fetch import real_model

CHART = Path(__file__).parents[2] / "docs" / "performance.svg"


def measure(workload: Workload) -> list[float]:
    model, feeds = real_model(workload.model)
    opened = engines.ours(model), engines.ours(model, 1), engines.onnx_runtime(model), engines.openvino(model)
    times = medians([workload.prepare(engine, feeds) for engine in opened], turns=9 if workload.units == 1 else 3)
    return [seconds * 1e3 / workload.units for seconds in times]


def draw(ratios: dict[str, float]) -> None:
    from matplotlib import figure, rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        chart = figure.Figure((7, 3.4), layout="constrained")
        axes = chart.subplots()
        axes.bar_label(
            axes.barh(list(ratios), list(ratios.values()), color="#3b6ea5"), fmt="%.2f", padding=-30, color="white"
        )
        axes.axvline(1, color="black", linewidth=1)
        axes.invert_yaxis()
        axes.set_xlabel("Level 2's time over the faster peer's (lower is better)")
        axes.spines[["top", "right"]].set_visible(False)
        chart.savefig(CHART, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def main() -> None:
    heading(
        "Workload", "Level 2, ms", "Level 1", "ONNX Runtime", "OpenVINO", "Level 2 / faster peer", "Level 1 / level 2"
    )
    ratios = {}
    for title, workload in WORKLOADS.items():
        strict, plain, *peers = measure(workload)
        ratios[title] = strict / min(peers)
        row(title, strict, plain, *peers, f"{ratios[title]:.2f}", f"{plain / strict:.2f}")
    row("Geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios.values()):.2f}", "")
    draw(ratios)
