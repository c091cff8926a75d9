"""Times engines side by side."""

import time
from collections.abc import Callable, Sequence

# Long enough for the last engine's spinning threads to go to sleep.
_PAUSE_SECONDS = 0.15


def time_interleaved(calls: Sequence[Callable[[], object]], turns: int, seconds: float) -> list[list[list[float]]]:
    """The times of the calls, by engine and by turn. Engines alternate, after one turn each to warm up."""
    rounds = [[_turn(call, seconds) for call in calls] for _ in range(1 + turns)][1:]
    return [list(own) for own in zip(*rounds, strict=True)]


def _turn(call: Callable[[], object], seconds: float) -> list[float]:
    time.sleep(_PAUSE_SECONDS)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        call()
        times.append(time.perf_counter() - start)
    return times
