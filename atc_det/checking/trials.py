"""A trial is two runs whose results should agree. These are the trials that move a sample between batches."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from atc_det.checking.alignment import Alignment, Window
from atc_det.checking.subject import Feeds, Subject
from atc_det.checking.tracing import Run

_MOST_ROWS_COMPARED, _MOST_ROWS_ALONE = 8, 3
# One more than a vector's lanes. It is tried where the samples are small.
_LARGE_BATCH, _SMALL_SAMPLE = 17, 20_000


class NotTriedError(Exception):
    """Says why a check cannot be tried on this model."""


@dataclass(frozen=True)
class Trial:
    description: str
    runs: tuple[Run, Run]
    # One for each part that is compared.
    alignments: Sequence[Alignment] = (Alignment(),)
    # Results that are known already, or that come from elsewhere than the subject's session.
    results: tuple[Feeds | None, Feeds | None] = None, None
    outputs: Collection[str] | None = None
    moves_rows: bool = False
    # For a run elsewhere: the fingerprint of each node's outputs there.
    trace_second: Callable[[], dict[str, str]] | None = None
    # For a second run that continues the first: its feeds, given the first one's traced results.
    follow_first: Callable[[Feeds], Run] | None = None


def _rows(sizes: tuple[int, int], *places: tuple[int, int]) -> list[Alignment]:
    return [Alignment(Window(sizes, starts, 1)) for starts in places]


def _spread(rows: int, count: int) -> list[int]:
    return sorted({round(place) for place in np.linspace(0, rows - 1, count)})


def _require_batch(subject: Subject) -> None:
    if not subject.rows:
        raise NotTriedError("no input has a batch axis")


def _require_mates(subject: Subject) -> None:
    _require_batch(subject)
    if subject.rows == 1:
        raise NotTriedError("the model takes only one row")


def row_position(subject: Subject) -> Iterator[Trial]:
    _require_mates(subject)
    rows = subject.rows
    orders = {"reversed": list(range(rows))[::-1], "moved down by one": [rows - 1, *range(rows - 1)]}
    for how, order in orders.items():
        places = ((row, order.index(row)) for row in _spread(rows, _MOST_ROWS_COMPARED))
        runs, alignments = (subject.base, subject.take(order)), _rows((rows, rows), *places)
        yield Trial(f"the {rows} rows {how}", runs, alignments, (subject.expected, None), moves_rows=True)


def batch_size(subject: Subject) -> Iterator[Trial]:
    _require_batch(subject)
    rows, fewest, sizes = subject.rows, subject.fewest_rows, subject.sizes()
    is_small = sum(np.size(x) for x in subject.take([0]).feeds.values() if isinstance(x, np.ndarray)) < _SMALL_SAMPLE
    if is_small and subject.fits(subject.take([0] * _LARGE_BATCH).feeds):
        sizes.append(_LARGE_BATCH)
    if not (larger := sorted({size for size in sizes if size > fewest})):
        raise NotTriedError(f"the batch is fixed at {rows}")
    for row in _spread(rows, _MOST_ROWS_ALONE):
        alone = subject.alone(row)
        expected, place = subject.results(alone), "alone" if fewest == 1 else f"in a batch of {fewest}"
        if rows > fewest:
            description, alignments = f"row {row} {place} and in the batch of {rows}", _rows((fewest, rows), (0, row))
            yield Trial(description, (alone, subject.base), alignments, (expected, subject.expected), moves_rows=True)
        for size in (size for size in dict.fromkeys((larger[0], larger[-1])) if size != rows and not row):
            batch = subject.take([other % rows for other in reversed(range(size))])
            description, alignments = f"row 0 {place} and last of {size}", _rows((fewest, size), (0, size - 1))
            yield Trial(description, (alone, batch), alignments, (expected, None), moves_rows=True)


def batch_mates(subject: Subject) -> Iterator[Trial]:
    _require_mates(subject)
    last = subject.rows - 1
    for row, mates, run in (
        (0, "other samples", subject.among_mates(subject.base, [0])),
        (last, "copies of itself", subject.take([last] * subject.rows)),
    ):
        runs, alignments = (subject.base, run), _rows((subject.rows, subject.rows), (row, row))
        yield Trial(f"row {row} among {mates}", runs, alignments, (subject.expected, None), moves_rows=True)
