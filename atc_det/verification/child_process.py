"""Runs an artifact in a new process. Values travel as JSON and raw bytes, so nothing is unpickled."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from atc_det.diagnostics.tracing import Run, Tracer
from atc_det.runtime import artifact
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.ir.element_types import DTYPE_OF_NAME, from_runtime
from atc_det.runtime.session import InferenceSession
from atc_det.runtime.system.files import reading, replacing


@dataclass(frozen=True)
class Job:
    path: Path
    run: Run
    threads: int
    environment: Mapping[str, str]

    def results(self) -> dict[str, Any]:
        return self._ask(is_traced=False)

    def fingerprints(self) -> dict[str, str]:
        return self._ask(is_traced=True)

    def _ask(self, is_traced: bool) -> dict[str, Any]:
        # The new process imports this copy of atc-det, whatever its working folder holds.
        environment = {**os.environ, **self.environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with tempfile.TemporaryDirectory() as folder:
            question, answer = Path(folder, "question"), Path(folder, "answer")
            _write([str(self.path), list(self.run), self.threads, is_traced], question)
            command = sys.executable, "-P", "-m", __name__, question, answer
            ended = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            if ended.returncode:
                words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300].rstrip(".")
                problem = f"A second process ended with status {ended.returncode}: {words or 'it gave no reason'}"
                raise AtcError(Code.WORKER_LOST, f"{problem}. Run again, or leave its check out with --skip.")
            return dict(_read(answer))


def _write(value: Any, path: Path) -> None:
    """A line of JSON, then the bytes of the arrays that it mentions."""
    arrays: list[Any] = []

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {"pairs": [[key, plain(each)] for key, each in item.items()]}
        if isinstance(item, list):
            return [*map(plain, item)]
        if not isinstance(item, np.ndarray | np.generic):
            return item
        if item.dtype.kind in "OUT":
            return {"shape": item.shape, "texts": item.ravel().tolist()}
        arrays.append(item)
        return {"shape": item.shape, "dtype": item.dtype.name, "bytes": item.nbytes}

    with replacing(path) as file:
        file.write(json.dumps(plain(value)).encode() + b"\n")
        file.writelines(array.tobytes() for array in arrays)


def _read(path: Path) -> Any:
    with reading(path, "temporary file") as file:
        return _restored(json.loads(file.readline()), file)


def _restored(item: Any, file: BinaryIO) -> Any:
    if isinstance(item, list):
        return [_restored(each, file) for each in item]
    if not isinstance(item, dict):
        return item
    if "pairs" in item:
        return {key: _restored(each, file) for key, each in item["pairs"]}
    if "texts" in item:
        return np.array(item["texts"], object).reshape(item["shape"])
    dtype = DTYPE_OF_NAME.get(item["dtype"], item["dtype"])
    return from_runtime(np.frombuffer(file.read(item["bytes"]), dtype).reshape(item["shape"]))


def _answer(question: Path, answer: Path) -> None:
    path, (feeds, sample_ids), threads, is_traced = _read(question)
    if is_traced:
        _write(Tracer(artifact.read(Path(path))).fingerprints(Run(feeds, sample_ids), threads), answer)
    else:
        session = InferenceSession(path, threads)
        results = session.run(None, feeds, sample_ids=sample_ids)
        _write({value.name: x for value, x in zip(session.get_outputs(), results, strict=True)}, answer)


if __name__ == "__main__":
    _answer(*map(Path, sys.argv[1:]))
