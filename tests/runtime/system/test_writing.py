"""An output is replaced whole or not at all, whatever happens to the writer."""

import os
import resource
import signal
import stat
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import atc_det
from atc_det.runtime.system.files import replacing
from tests.support import assert_same_bytes, compile_model, parse
from tests.support.command_line import LEVEL_2, assert_refused
from tests.support.processes import python

KILLED_WRITER = """
import os, pathlib, signal, sys
from atc_det.runtime.system.files import replacing
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[3] == "named":
    vars(os).pop("O_TMPFILE", None)
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(bytes(100_000))
    signal.raise_signal(int(sys.argv[2]))
"""


@pytest.fixture(params=["nameless", "named", "no links"])
def temporary_files(request, monkeypatch):
    """The kinds of temporary file that different systems support."""

    def forbidden(*arguments, **keywords):
        raise PermissionError

    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif request.param == "no links":
        monkeypatch.setattr(os, "link", forbidden)


def write(path, contents=b"new"):
    with replacing(path) as file:
        file.write(contents)


@contextmanager
def room_for(nbytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk(atc, temporary_files):
    def on_a_full_disk(*words):
        with room_for(1000):
            return atc(*words)

    atc("--model=x.onnx", *LEVEL_2)
    assert_refused(on_a_full_disk, ["--model=x.onnx"], "E20002", "x.om", "enough room")
    assert_refused(on_a_full_disk, ["inspect", "x.om", "--onnx=x.onnx"], "E20002", "enough room")


@pytest.mark.parametrize("kind", ["nameless", "named"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_writer_leaves_the_last_output_and_no_pile_of_temporary_files(tmp_path, number, kind):
    (path := tmp_path / "x.om").write_bytes(b"old")
    for _ in range(2):
        assert python("-c", KILLED_WRITER, path, int(number), kind, check=False).returncode == -number
    assert path.read_bytes() == b"old" and len(list(tmp_path.iterdir())) <= 2
    write(path)
    assert path.read_bytes() == b"new" and list(tmp_path.iterdir()) == [path]


def test_a_live_writers_temporary_file_is_not_removed(tmp_path, temporary_files):
    with replacing(tmp_path / "slow") as file:
        file.write(bytes(100_000))
        script = (
            "import sys, pathlib, atc_det.runtime.system.files as f\nwith f.replacing(pathlib.Path(sys.argv[1])): pass"
        )
        python("-c", script, tmp_path / "quick")
    assert (tmp_path / "slow").read_bytes() == bytes(100_000)


def test_a_link_stays_and_its_file_keeps_its_mode(tmp_path, temporary_files):
    (link := tmp_path / "link").symlink_to("folder/target")
    write(link, b"first")
    (target := tmp_path / "folder/target").chmod(0o600)
    write(link)
    assert link.is_symlink() and target.read_bytes() == b"new" and stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_gets_whole_contents_or_none(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with pytest.raises(KeyboardInterrupt), replacing(pipe) as file:
            file.write(b"half")
            raise KeyboardInterrupt
        write(pipe)
        assert reader.read() == b"new" and pipe.is_fifo()


def test_a_device_stays(tmp_path):
    try:  # A copy of /dev/null, so that a bug cannot replace the real one.
        os.mknod(null := tmp_path / "null", stat.S_IFCHR | 0o666, Path(os.devnull).stat().st_rdev)
        null.write_bytes(b"")
    except PermissionError:
        pytest.skip("devices cannot be made here")
    write(null)
    assert null.is_char_device()


def test_a_redirected_descriptor_is_written_at_its_position(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        (stdout := tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"before ")
        write(stdout)
        log.write(b" after")
    assert (tmp_path / "log").read_bytes() == b"before new after"


@pytest.mark.parametrize("name", ["folder", "file/x", "loop", "x\0", "x" * 300], ids=lambda name: repr(name[:8]))
def test_places_that_cannot_be_written(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(atc_det.AtcError, match="E20002"):
        write(tmp_path / name)
    assert len(list(tmp_path.rglob("*"))) == 3


@pytest.mark.parametrize("level", [0, 2])
def test_recompiling_does_not_disturb_an_open_session(tmp_path, level):
    def adding(value):
        weights = {"w": np.full(5000, value, np.float32)}
        return compile_model(parse("g (float x) => (float[N] y) { y = Add(x, w) }", weights=weights), tmp_path, level)

    old = atc_det.InferenceSession(adding(1))
    new = atc_det.InferenceSession(adding(2))
    for session, value in (old, 1), (new, 2):
        assert_same_bytes(session.run(None, {"x": np.zeros((), np.float32)}), [np.full(5000, value, np.float32)])
    assert old.sha256 != new.sha256
