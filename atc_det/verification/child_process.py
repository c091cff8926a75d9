"""Runs an artifact in a new process. The request and the reply are pickles that no other user can write."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from atc_det.diagnostics.loaded_model import LoadedModel
from atc_det.diagnostics.tracing import Run
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.system.files import replacing


def run_in_child(path: Path, run: Run, threads: int, variables: Mapping[str, str], is_traced: bool) -> dict[str, Any]:
    """The outputs, or if `is_traced`, the fingerprint of every node's."""
    # The child imports this copy of atc-det, whatever its working folder holds.
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, "-P", "-m", __name__, (reply := Path(folder, "reply"))
        request = pickle.dumps((path, run, threads, is_traced))
        ended = subprocess.run(command, env=environment, input=request, capture_output=True, check=False)
        if ended.returncode:
            words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300].rstrip(".")
            problem = f"A second process ended with status {ended.returncode}: {words or 'it gave no reason'}"
            raise AtcError(Code.WORKER_LOST, f"{problem}. Run again, or leave its check out with --skip.")
        return dict(pickle.loads(reply.read_bytes()))


def _run(path: Path, run: Run, threads: int, is_traced: bool) -> dict[str, Any]:
    model = LoadedModel(path, threads, seed=0)
    return model.tracer.fingerprints(run, threads) if is_traced else model.results(run)


if __name__ == "__main__":
    with replacing(Path(sys.argv[1])) as file:
        pickle.dump(_run(*pickle.load(sys.stdin.buffer)), file)
