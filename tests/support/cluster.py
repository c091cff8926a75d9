"""A real Dask cluster in processes of its own, every listener of which is bound to the loopback address."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client

from tests.support import ROOT
from tests.support.processes import wait_until

# Dask serves health checks over HTTP even with no dashboard.
_LOOPBACK = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"


class DaskCluster:
    """Has the scheduler's `address`, and `worker_pids`. Nothing restarts a worker that a test kills."""

    def __init__(self, folder):
        self._folder, self._processes, self.worker_pids = folder, [], []

    def start_scheduler(self):
        self.scheduler_pid = self._start("dask_scheduler", "--port=0", "--scheduler-file=scheduler.json")
        self.address = wait_until(self._announced_address)

    def add_workers(self, count):
        with self.client() as client:
            before = set(client.nthreads())
            for _ in range(count):
                options = "--nthreads=1", "--no-nanny", "--memory-limit=0", "--local-directory=."
                self.worker_pids.append(self._start("dask_worker", self.address, *options))
            wait_until(lambda: len(set(client.nthreads()) - before) == count)

    def client(self):
        return Client(self.address, set_as_default=False)

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _announced_address(self):
        with suppress(OSError, ValueError):
            return json.loads(Path(self._folder, "scheduler.json").read_text())["address"]

    def _start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *_LOOPBACK]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_LOGGING__DISTRIBUTED": "error"}
        self._processes.append(subprocess.Popen(command, cwd=self._folder, env=environment))
        return self._processes[-1].pid


@contextmanager
def dask_cluster(workers=2):
    with tempfile.TemporaryDirectory() as folder:
        cluster = DaskCluster(folder)
        try:
            cluster.start_scheduler()
            cluster.add_workers(workers)
            yield cluster
        finally:
            cluster.stop()
