"""Lays out results as text."""

import textwrap
from collections.abc import Iterator, Sequence

_WIDTH = 116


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


def plain(name: str) -> str:
    """A name on one line, with nothing in it that could steer a terminal."""
    return name if name.isprintable() else ascii(name)
