"""The system layer loads and answers where Unix's modules and calls are missing, as on Windows."""

from tests.support.processes import python

WITHOUT_UNIX = """
import importlib, os, pathlib, pkgutil, signal, sys
import concurrent.futures.thread, filelock, multiprocessing.connection, multiprocessing.resource_tracker
import platformdirs, psutil, secrets, tempfile
sys.modules.update(fcntl=None, pwd=None, resource=None)
for name in "register_at_fork", "sched_getaffinity", "sync", "fchmod", "O_TMPFILE":
    delattr(os, name)
del signal.pthread_sigmask
sys.platform = "win32"

from atc_det.runtime import system
for module in pkgutil.iter_modules(system.__path__, "atc_det.runtime.system."):
    importlib.import_module(module.name)
import atc_det.workers.processes

system.subprocesses.hide_ctrl_c_from_children()
system.memory_limit.check_memory(2 << 20)
system.files.sync_all_files()
with system.files.replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"new")
print(system.machine.usable_processors() > 0, system.machine.startable_threads(3))
"""


def test_without_unix(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    assert python("-c", WITHOUT_UNIX, path).stdout == "True 3\n"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
