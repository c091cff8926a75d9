"""Joins tapes into one. It runs for every new shape, so the work on words is left to NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atc_det.runtime.planning import arena
from atc_det.runtime.planning.tape import ARENA_BASE, FIRST_EXTERNAL_BASE, NO_BASE, WORDS_BASE, Tape
from atc_det.runtime.planning.tensor import Buffer


class Part(NamedTuple):
    """A tape, the buffers that stand for its externals, and the numbers of those that it reads or writes."""

    tape: Tape
    buffers: Sequence[Buffer]
    touched: Sequence[int]


def link(parts: Sequence[Part], externals: Sequence[Buffer]) -> Tape:
    places = {buffer: (FIRST_EXTERNAL_BASE + index, 0) for index, buffer in enumerate(externals)}
    own_arenas = [Buffer(part.tape.arena_bytes) for part in parts]
    lifetimes = {buffer: (index, index) for index, buffer in enumerate(own_arenas) if buffer.nbytes}
    for index, (_, buffers, touched) in enumerate(parts):
        for slot in touched:
            buffer = buffers[slot]
            if buffer.array is not None:
                places[buffer] = NO_BASE, buffer.address
            elif buffer not in places:
                lifetimes[buffer] = lifetimes.get(buffer, (index,))[0], index
    offsets, arena_bytes = arena.lay_out(lifetimes)
    places.update((buffer, (ARENA_BASE, offset)) for buffer, offset in offsets.items())

    tapes, table = [part.tape for part in parts], list[int]()
    firsts, problems, words, steps, unused = [], dict[int, str](), 0, 0, (NO_BASE, 0)
    for (tape, buffers, _), own_arena in zip(parts, own_arenas, strict=True):
        firsts.append((words, len(table) // 2, len(tape.relative_words), len(tape.steps)))
        table += WORDS_BASE, 8 * words, *places.get(own_arena, unused)
        for buffer in buffers:
            table += places.get(buffer, unused)
        problems.update((steps + step, problem) for step, problem in tape.problems.items())
        words, steps = words + len(tape.words), steps + len(tape.steps)
    first_words, first_bases, link_counts, step_counts = np.array(firsts, np.int64).T

    all_steps, all_words = np.concatenate([t.steps for t in tapes]), np.concatenate([t.words for t in tapes])
    all_steps[:, 1] += first_words.repeat(step_counts)
    positions = np.concatenate([t.relative_words for t in tapes]) + first_words.repeat(link_counts)
    rows = np.concatenate([t.their_bases for t in tapes]) + first_bases.repeat(link_counts)
    bases, shifts = np.array(table, np.int64).reshape(-1, 2).T
    all_words[positions] += shifts[rows]
    is_relative = bases[rows] != NO_BASE
    threads = max(tape.threads for tape in tapes)
    # Not the parts themselves: their many small objects would keep the garbage collector busy.
    kept = tapes, [buffer for buffer in places if buffer.array is not None]
    return Tape(
        all_steps, all_words, positions[is_relative], bases[rows[is_relative]], arena_bytes, kept, problems, threads
    )
