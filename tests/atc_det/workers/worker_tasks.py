"""Tasks for the tests of workers, in a module that is quick to import."""

import os
import time
from pathlib import Path

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.system.files import replacing


def square(number):
    if number < 0:
        raise AtcError(Code.BAD_FEED, f"{number} is negative.")
    return number * number


def identify(nested):
    time.sleep(0.02)
    return os.getpid(), id(nested["value"]), nested["value"]


def die(signal_number, result, once=None):
    """Kills its worker if there is a signal: every time, or until the file `once` exists."""
    if signal_number and not (once and once.exists()):
        if once:
            once.touch()
        os.kill(os.getpid(), signal_number)
    return result


def die_in_company(folder, name, needs_room):
    """Simulates a task that runs out of memory whenever another one is running."""
    (mark := Path(folder, name)).touch()
    time.sleep(0.3)
    has_company = len(os.listdir(folder)) > 1  # noqa: PTH208
    mark.unlink()
    return die(9 if needs_room and has_company else 0, name)


def write_for_ever(path, writers):
    """Leaves its process id in the folder `writers` once it has begun."""
    with replacing(path):
        Path(writers, str(os.getpid())).touch()
        time.sleep(600)


def held_values():
    from atc_det.workers import payloads

    return len(payloads._shared) + len(payloads._pickled)
