"""The peak resident memory of `atc-det run` as a data set grows tenfold, each run in a process of its own."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from models.benchmark import engines
from models.benchmark.engines import heading, row

SIZES = 2_000, 20_000
WIDTH = 2048  # 160 MiB in and as much out at the larger size, so that holding either would show.
MODEL = f"g (float[N, {WIDTH}] x) => (float[N, {WIDTH}] y) {{ noise = RandomNormalLike(x)  y = Add(x, noise) }}"
CASES = {
    "an .npz": ("plain.npz",),
    "a compressed .npz": ("compressed.npz",),
    "an .npy in Fortran order": ("fortran.npy",),
    "a .bin": ("raw.bin",),
    "a folder of samples": ("samples",),
    "an .npz, with two jobs (the client)": ("plain.npz", "--jobs=2"),
}


def _peak_here(*words: str) -> None:
    from atc_det.commands.main import main

    if status := main(words):
        sys.exit(status)
    print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)


def _write_data(folder: Path, size: int) -> None:
    x = np.random.RandomState(0).randint(0, 4, (size, WIDTH), np.uint8).astype(np.float32)
    np.savez(folder / "plain.npz", x=x)
    np.savez_compressed(folder / "compressed.npz", x=x)
    np.save(folder / "fortran.npy", np.asfortranarray(x))
    x.tofile(folder / "raw.bin")
    (folder / "samples").mkdir()
    for index, sample in enumerate(x):
        np.save(folder / "samples" / f"{index}.npy", sample)


def peaks(artifact: Path, size: int) -> list[float]:
    """In MiB, for each case."""
    with tempfile.TemporaryDirectory() as folder:
        _write_data(Path(folder), size)
        run = sys.executable, "-m", __name__, "run", str(artifact), "--batch_size=64", f"--output={folder}/out"
        commands = [[*run, f"--input={folder}/{name}", *words] for name, *words in CASES.values()]
        subprocess.check_output(commands[0])  # Compiling a missing kernel would count.
        printed = [subprocess.check_output(command, text=True).splitlines() for command in commands]
    if len({digest for *_, digest, _ in printed}) != 1:
        raise RuntimeError("The same data gave different digests.")
    return [float(lines[-1]) for lines in printed]


def main(sizes: tuple[int, int] = SIZES) -> None:
    import onnx

    heading("Input", *(f"{size:,} samples, MiB" for size in sizes), "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "noisy.onnx")
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {MODEL}'), source)
        artifact = engines.compiled(source, folder)
        for title, small, large in zip(CASES, *(peaks(artifact, size) for size in sizes), strict=True):
            row(title, small, large, f"{large / small:.2f}")


if __name__ == "__main__":
    _peak_here(*sys.argv[1:])
