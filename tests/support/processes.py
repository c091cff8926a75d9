"""Starts processes for tests, so that no wait is endless and none outlives its test."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from atc_det.verification import targets
from tests.support import ROOT

HASWELL, GENERIC = targets.HASWELL, targets.GENERIC
# Enough for a cold kernel cache on a slow, shared core, and less than the limit on a test in pyproject.toml.
TIMEOUT = 600


def wait_until(condition, seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {seconds} s"
        time.sleep(0.05)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def started(command, **options):
    """A process in a group of its own. The whole group is killed at the end, however the test went."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(list(map(str, command)), process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def call(*command, check=True, **options):
    with started(command, text=True, **options) as process:
        out, err = process.communicate(timeout=TIMEOUT)
    assert not check or process.returncode == 0, f"{command}\n{out}{err}"
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def python(*arguments, cwd=ROOT, check=True, launcher=(), **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return call(*launcher, sys.executable, *arguments, check=check, cwd=cwd, env=environment)


def holds_in_a_child(check):
    """Whether `check()` is true in a fork of this process."""
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIMEOUT)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    try:
        return os.waitpid(child, 0)[1] == 0
    except BaseException:  # The child may hang inside fork(), before it has set its alarm.
        os.kill(child, signal.SIGKILL)
        raise


def digests(artifact, feeds, *options, **environment):
    output = python("-m", "atc_det", "run", artifact, "--input", feeds, *options, **environment).stdout
    found = [line.split()[0] for line in output.splitlines()]
    assert found and all(len(digest) == 64 for digest in found), output
    return found
