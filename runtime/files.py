"""Reading and writing files, with coded errors and no half-written result."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from atc_det.runtime.errors import AtcError, Code


@contextmanager
def reading(path: Path, what: str) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise AtcError(
            Code.CANNOT_READ, f"Cannot read the {what} {str(path)!r}: {error.strerror or error}. Check the path."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a new file that takes the place of `path` only once it is whole."""
    temporary = path.parent / f".atc-det-{secrets.token_hex(8)}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise AtcError(
            Code.CANNOT_WRITE,
            f"Cannot write {str(path)!r}: {error.strerror or error}. Choose a writable place with enough room.",
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def is_same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError:
        return False
