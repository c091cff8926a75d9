"""File locks."""

import pytest

from atc_det.runtime.system.locks import LockHeldError, locked, locked_if_possible, try_lock


def test_an_optional_lock_is_held_where_it_can_be(tmp_path):
    with locked_if_possible(lock := tmp_path / "lock", 0), pytest.raises(LockHeldError), locked(lock, 0):
        pass
    assert not lock.exists()


def test_an_optional_lock_leaves_another_holders_alone(tmp_path):
    with locked(lock := tmp_path / "lock"):
        with locked_if_possible(lock, 0):
            pass
        with pytest.raises(LockHeldError), locked(lock, 0):
            pass


def test_work_goes_ahead_where_no_lock_can_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ZeroDivisionError), locked_if_possible(tmp_path / "file" / "lock", 0):
        raise ZeroDivisionError


def test_an_open_file_is_locked_until_it_is_closed(tmp_path):
    with (tmp_path / "file").open("wb") as second:
        with (tmp_path / "file").open("wb") as first:
            assert try_lock(first) and not try_lock(second)
        assert try_lock(second)
