"""A finished plan: kernel calls whose addresses are filled in at each run."""

from dataclasses import dataclass

from atc_det.runtime.planning.tensor import Array

# What an address in the words is relative to. The run's inputs and outputs follow these two.
WORDS_BASE, ARENA_BASE, FIRST_EXTERNAL_BASE = range(3)
NO_BASE = -1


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
