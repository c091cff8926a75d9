"""A finished plan: kernel calls whose addresses are filled in at each run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from atc_det.runtime.errors import OperandError
from atc_det.runtime.planning import team
from atc_det.runtime.planning.tensor import Array

# What an address in the words is relative to. The run's inputs and outputs follow these two.
WORDS_BASE, ARENA_BASE, FIRST_EXTERNAL_BASE = range(3)
NO_BASE = -1


class StepError(OperandError):
    """A kernel refused its data."""

    def __init__(self, step: int, problem: str) -> None:
        super().__init__(problem)
        self.step = step


@dataclass(frozen=True)
class Tape:
    steps: Array
    words: Array
    relative_words: Array
    their_bases: Array
    arena_bytes: int
    kept_alive: object  # The constants whose addresses are in the words.
    problems: dict[int, str]
    threads: int

    def run(self, arena: Array, externals: Sequence[Array], meanwhile: Callable[[], None] | None = None) -> team.Job:
        """The caller does `meanwhile` before it joins its helpers."""
        words = self.words.copy()
        bases = np.array([memory.ctypes.data for memory in (words, arena, *externals)], np.int64)
        words[self.relative_words] += bases[self.their_bases]
        job = team.Job(self.steps, words, (self, arena, externals))
        done = team.run(job, self.threads, meanwhile)
        if done < len(self.steps):
            raise StepError(done, self.problems[done])
        return job
