"""File locks that exclude other processes and threads, and end with their process however it dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from atc_det.runtime.errors import AtcError, Code


class LockHeldError(Exception):
    """Another process or thread holds the lock."""


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Creates `path` and its folder, and removes the file afterwards. Without `wait` it may raise LockHeldError."""
    import filelock  # Slow to import, and most commands take no lock.

    try:
        held = filelock.FileLock(path, blocking=wait).acquire()
    except filelock.Timeout:
        raise LockHeldError from None
    except (OSError, ValueError) as error:
        raise AtcError(
            Code.CANNOT_WRITE,
            f"Cannot write in {str(path.parent)!r}: {getattr(error, 'strerror', None) or error}. "
            "Choose a writable folder on a file system that has locks.",
        ) from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # While it is held: filelock retries if the file that it locked was removed.
                path.unlink()
