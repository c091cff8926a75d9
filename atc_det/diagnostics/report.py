"""The result of a command, as text and as JSON."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

_WIDTH, _SCHEMA_VERSION = 116, 1


class Report(ABC):
    """True if it passed, so that a test can be `assert atc_det.verify(path)`."""

    @property
    @abstractmethod
    def passed(self) -> bool: ...

    @abstractmethod
    def fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def lines(self) -> Iterator[str]: ...

    @property
    def document(self) -> dict[str, Any]:
        """What `--json` prints. docs/verifying.md specifies it."""
        return {"schema_version": _SCHEMA_VERSION, "passed": self.passed, **self.fields()}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def table(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """`alignments` has "<" or ">" for each column. A row's last cell may run on, over the columns that it lacks."""
    widths = [
        max(len(row[column]) for row in rows if len(row) > column + (len(row) < len(alignments)))
        for column in range(len(alignments))
    ]
    for row in rows:
        sides = alignments if len(row) == len(alignments) else alignments[: len(row) - 1] + "<"
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=False)).rstrip()


def indented(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_long_words=False)
