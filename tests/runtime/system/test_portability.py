"""The product loads, and the system layer answers, where Unix's modules and calls are missing, as on Windows."""

from tests.support.processes import python

WITHOUT_UNIX = """
import importlib, os, pathlib, pkgutil, signal, sys, atc_det
names = [each.name for each in pkgutil.walk_packages(atc_det.__path__, "atc_det.") if "__main__" not in each.name]
# Libraries see the real system: the product is imported once to load them, and then forgotten.
for name in "filelock", "psutil", *names:
    importlib.import_module(name)
for name in "atc_det", *names:
    del sys.modules[name]
sys.modules.update(fcntl=None, pwd=None, resource=None)
for name in "register_at_fork", "sched_getaffinity", "sync", "fchmod", "O_TMPFILE":
    delattr(os, name)
del signal.pthread_sigmask
sys.platform = "win32"

for name in names:
    importlib.import_module(name)
from atc_det.runtime import system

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
