"""Runs atc-det as a user does: in a process of its own."""

import os
import subprocess
import sys

from atc_det.checking import targets
from tests.support import ROOT

HASWELL, GENERIC = targets.HASWELL, targets.GENERIC


def python(*arguments, cwd=ROOT, check=True, launcher=(), **environment):
    command = [*launcher, sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def digests(artifact, feeds, *options, **environment):
    output = python("-m", "atc_det", "run", artifact, "--input", feeds, *options, **environment).stdout
    found = [line.split()[0] for line in output.splitlines()]
    assert found and all(len(digest) == 64 for digest in found), output
    return found
