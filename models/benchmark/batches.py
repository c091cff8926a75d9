"""Many small models in one `batch`, beside a command for each. The target is a quarter of their time."""

import tempfile
from functools import partial
from pathlib import Path

from models.benchmark import graphs
from models.benchmark.engines import heading, row
from models.benchmark.startup import LEVEL_2, python

PERCEPTRON = "h = MatMul(x, first)  a = Add(h, bias)  r = Relu(a)  z = MatMul(r, second)  y = Softmax(z)"


def _write_models(folder: Path, count: int) -> list[Path]:
    """No two have the same width."""
    models = []
    for width in range(16, 16 + count):
        (own := folder / f"width{width}").mkdir(parents=True)
        weights = {"first": (32, width), "bias": (width,), "second": (width, 10)}
        models.append(graphs.write(str(own), PERCEPTRON, {"x": (1, 32)}, **weights)[0])
    return models


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.om")}


def main(count: int = 200) -> None:
    atc = partial(python, "-m", "atc_det")
    heading(f"{count} small models", "Seconds", "Over separate commands")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = _write_models(folder / "models", count)

        def alone(model: Path) -> float:
            return atc(f"--model={model}", f"--output={folder / 'alone' / model.parent.name / model.stem}", *LEVEL_2)

        def together(output: str, *options: str) -> float:
            seconds = atc("batch", folder / "models", f"--output={folder / output}", *options, *LEVEL_2)
            assert _contents(folder / output) == _contents(folder / "alone")
            return seconds

        alone(models[0])  # Fills the caches.
        times = {
            "a command for each": (separate := sum(map(alone, models))),
            "one batch, `--jobs 1`": together("one", "--jobs=1"),
            "one batch, on every processor": together("all"),
            "the same batch again, all up to date": together("all"),
        }
    for title, seconds in times.items():
        row(title, seconds, f"{seconds / separate:.3f}")
