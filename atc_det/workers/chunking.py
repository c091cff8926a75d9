"""Sends quick batches to workers several at a time: a task costs milliseconds to hand out, whatever its size."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, TypeVar

from atc_det.runtime.errors import AtcError
from atc_det.workers import Workers
from atc_det.workers.interface import ThisProcess

Result = TypeVar("Result")
Task = tuple[Any, ...]

_SECONDS, _MOST_TASKS, _MOST_BYTES = 0.05, 16, 1 << 20


def map_in_bundles(
    workers: Workers, function: Callable[..., Result], tasks: Iterable[tuple[Task, int]]
) -> Iterator[tuple[int, Result | Exception]]:
    """As `Workers.map`, with each task's size in bytes beside it. Bundling decides only what travels together."""
    wanted, numbers, members = 1, count(), dict[int, range]()

    def bundles() -> Iterator[Task]:
        remaining, start = iter(tasks), 0
        while bundle := _take(remaining, wanted):
            members[next(numbers)] = range(start, start + len(bundle))
            start += len(bundle)
            yield function, bundle

    for number, reply in workers.map(_execute, bundles()):
        indices = members.pop(number)
        if isinstance(reply, Exception):
            yield from ((index, reply) for index in indices)
            continue
        outcomes, seconds = reply
        if not isinstance(workers, ThisProcess):
            wanted = max(1, min(_MOST_TASKS, int(_SECONDS * len(indices) / max(seconds, 1e-9))))
        yield from zip(indices, outcomes, strict=True)


def _take(tasks: Iterator[tuple[Task, int]], wanted: int) -> list[Task]:
    bundle, total = [], 0
    for task, size in tasks:
        bundle.append(task)
        total += size
        if len(bundle) == wanted or total >= _MOST_BYTES:
            break
    return bundle


def _execute(function: Callable[..., Result], bundle: list[Task]) -> tuple[list[Result | Exception], float]:
    start, outcomes = time.perf_counter(), list[Result | Exception]()
    for task in bundle:
        try:
            outcomes.append(function(*task))
        except AtcError as error:
            outcomes.append(error)
    return outcomes, time.perf_counter() - start
