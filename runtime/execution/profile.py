"""Adds up the time that each node takes, while someone asks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from atc_det.runtime.ir.graph import Node

# Seconds, by operator and source node.
Times: TypeAlias = defaultdict[tuple[str, str], float]
_times: ContextVar[Times | None] = ContextVar("times", default=None)


@contextmanager
def recording() -> Iterator[Times]:
    """Covers the runs that this thread makes meanwhile."""
    times: Times = defaultdict(float)
    token = _times.set(times)
    try:
        yield times
    finally:
        _times.reset(token)


def is_recording() -> bool:
    return _times.get() is not None


def record(node: Node, seconds: float) -> None:
    if (times := _times.get()) is not None:
        times[node.op_type, (node.sources or node.outputs)[0]] += seconds
