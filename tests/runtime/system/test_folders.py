"""Where the kernel cache goes."""

import pwd
from pathlib import Path

import pytest

from atc_det.runtime.system.folders import cache_folder

PLACES = {
    "ATC_DET_CACHE_DIR": "/chosen",
    "NUMBA_CACHE_DIR": "/chosen/atc-det",
    "XDG_CACHE_HOME": "/chosen/atc-det",
    "HOME": "/chosen/.cache/atc-det",
}


@pytest.mark.parametrize("winner", PLACES)
def test_the_first_variable_that_is_set_wins(winner, monkeypatch):
    value = ""
    for name in PLACES:
        monkeypatch.setenv(name, "/chosen" if name == winner else value)
        value = "/later" if name == winner else value
    assert cache_folder() == Path(PLACES[winner])


def test_a_user_who_has_no_home(monkeypatch):
    for name in PLACES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert cache_folder() == Path("/.cache/atc-det")
