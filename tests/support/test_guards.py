"""The suite's own guards: a failed test leaves no process, and a failed download is skipped only outside CI."""

import subprocess

import psutil
import pytest

from tests.support import processes
from tests.support.processes import call, python, wait_until


def test_a_command_that_hangs_fails_and_takes_its_children_with_it(monkeypatch):
    with pytest.raises(KeyError), processes.started(["sh", "-c", "sleep 600 & wait"]) as shell:
        (child,) = wait_until(psutil.Process(shell.pid).children)
        raise KeyError
    wait_until(lambda: processes.is_gone(child.pid))
    monkeypatch.setattr(processes, "TIMEOUT", 0.1)
    with pytest.raises(subprocess.TimeoutExpired):
        call("sh", "-c", "sleep 600 & wait")


@pytest.mark.parametrize(("ci", "outcome"), [("", "Skipped"), ("true", "Failed")])
def test_a_model_that_cannot_be_downloaded(ci, outcome, tmp_path):
    script = """
import pathlib, sys, models.fetch, tests.support
models.fetch.FOLDER = pathlib.Path(sys.argv[1])
tests.support.named_model("piper")
"""
    result = python("-c", script, tmp_path, check=False, CI=ci, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert result.stderr.splitlines()[-1].startswith(f"{outcome}: cannot download the model piper")
