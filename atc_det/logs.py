"""The `log` option, and warnings to the user."""

import logging
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("atc_det")
_SILENT = logging.CRITICAL + 1


@contextmanager
def logging_at(level: str) -> Iterator[None]:
    """Logs to standard error, unless the calling program has handlers of its own."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("[%(levelname)s] %(message)s"))
    before = logger.level
    logger.setLevel(_SILENT if level == "null" else level.upper())
    if not logger.hasHandlers():
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)


class Notices:
    """Logs each warning once. Messages with the same `topic` count as one."""

    def __init__(self) -> None:
        self._given: set[Hashable] = set()

    def __call__(self, message: str, topic: Hashable = None) -> None:
        if (topic or message) not in self._given:
            self._given.add(topic or message)
            logger.warning(message)


def log_notices(notices: Iterable[str], level: str) -> None:
    """Shown even at --log=error, which most ATC scripts pass: they must still learn which options had no effect."""
    with logging_at("null" if level == "null" else "warning"):
        for notice in notices:
            logger.warning("%s", notice)
