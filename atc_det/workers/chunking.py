"""Sends quick tasks to workers several at a time, since handing out one costs milliseconds whatever its size."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from atc_det.workers.interface import Result, Workers, result_or_error

Tag = TypeVar("Tag")
Task = tuple[Any, ...]

_CHUNK_SECONDS, _MAX_TASKS, _MAX_BYTES = 0.05, 16, 1 << 20


def map_in_chunks(
    workers: Workers, function: Callable[..., Result], tasks: Iterable[tuple[Tag, Task, int]]
) -> Iterator[tuple[Tag, Result | Exception]]:
    """As `Workers.map`. Each task comes with a tag, which is yielded with its outcome, and with its size in bytes."""
    chunk_size, tags = 1, dict[int, list[Tag]]()

    def chunks() -> Iterator[Task]:
        number, chunk, total = 0, [], 0
        for tag, task, size in tasks:
            tags.setdefault(number, []).append(tag)
            chunk.append(task)
            if (total := total + size) >= _MAX_BYTES or len(chunk) >= chunk_size:
                yield function, chunk
                number, chunk, total = number + 1, [], 0
        if chunk:
            yield function, chunk

    for number, reply in workers.map(_run_chunk, chunks()):
        if isinstance(reply, Exception):
            yield from ((tag, reply) for tag in tags.pop(number))
            continue
        outcomes, seconds = reply
        if type(workers) is not Workers:  # In this process, handing out a task costs nothing.
            chunk_size = min(_MAX_TASKS, int(_CHUNK_SECONDS * len(outcomes) / max(seconds, 1e-9)))
        yield from zip(tags.pop(number), outcomes, strict=True)


def _run_chunk(function: Callable[..., Result], chunk: list[Task]) -> tuple[list[Result | Exception], float]:
    start = time.perf_counter()
    return [result_or_error(function, *task) for task in chunk], time.perf_counter() - start
