"""Records kernel calls. Operators write to a `Plan`, which becomes a tape."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from atc_det.runtime.errors import require
from atc_det.runtime.kernels.interface import cache
from atc_det.runtime.kernels.interface.abi import STEP_WORDS
from atc_det.runtime.kernels.interface.cache import Kind
from atc_det.runtime.planning import arena
from atc_det.runtime.planning.tape import ARENA_BASE, FIRST_EXTERNAL_BASE, WORDS_BASE, Tape
from atc_det.runtime.planning.tensor import INT64, Buffer, DType, Tensor, dense_strides
from atc_det.runtime.system.memory_limit import check_memory

# Below this many elements a task costs more to hand over than to do.
_SMALLEST_TASK = 4096
# Above it, a task's data leaves the second-level cache and threads finish far apart.
_LARGEST_TASK = 32768
# Keeps every offset that a kernel computes far from the end of int64.
_MAX_ELEMENTS = 1 << 48


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class Plan:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        # Buffers in which every NaN already has the one pattern.
        self.canonical: set[Buffer] = set()
        self._lazy_copies: dict[Buffer, tuple[Tensor, Callable[[], None]]] = {}
        self._clear()

    def _clear(self) -> None:
        self._steps: list[tuple[int, int, int]] = []
        self._words: list[int] = []
        self._links: list[tuple[int, Buffer | None]] = []  # Words that are offsets into a buffer, or into the words.
        self._lifetimes: dict[Buffer, tuple[int, int]] = {}
        self._problems: dict[int, str] = {}

    @property
    def step_count(self) -> int:
        return len(self._steps)

    def touches(self, buffer: Buffer) -> bool:
        return buffer in self._lifetimes

    def empty(self, shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> Tensor:
        """`order` lists the axes from the outermost in memory to the innermost; the default is row-major."""
        size = math.prod(shape)
        require(min(shape, default=0) >= 0 and size <= _MAX_ELEMENTS, f"no tensor can have the shape {list(shape)}")
        return Tensor(self._allocate(size * dtype.itemsize), dtype, tuple(shape), dense_strides(shape, order))

    def _allocate(self, nbytes: int) -> Buffer:
        return Buffer(nbytes)

    def copy_lazily(self, buffer: Buffer, source: Tensor, fill: Callable[[], None]) -> None:
        """`fill` copies `source` to `buffer` in row-major order. It is called when the buffer is first needed."""
        self._lazy_copies[buffer] = source, fill

    def lazy_source(self, buffer: Buffer) -> Tensor | None:
        return self._lazy_copies[buffer][0] if buffer in self._lazy_copies else None

    def force(self, buffer: Buffer) -> None:
        if buffer in self._lazy_copies:
            self._lazy_copies.pop(buffer)[1]()

    def reserve(self, nbytes: int) -> None:
        """Call it before NumPy builds a table whose size the model chooses."""
        check_memory(nbytes)

    def grain_size(self, items: int, elements_each: int) -> int:
        """How many of `items` independent pieces of work one task should take."""
        elements_each = max(elements_each, 1)
        elements = min(max(items * elements_each // (4 * self.threads), _SMALLEST_TASK), _LARGEST_TASK)
        return max(1, elements // elements_each)

    def call(self, kernel: Callable[..., int], tasks: int, *arguments: Any, problem: str | None = None) -> None:
        """Adds a step. A tensor is passed as a pointer, and a list of integers and tensors as a table of words.

        `problem` says what is wrong when the kernel returns non-zero.
        """
        if tasks == 0:
            return
        first, first_link = len(self._words), len(self._links)
        tables: list[tuple[int, list[int | Tensor]]] = []
        kinds = tuple(self._write(argument, tables) for argument in arguments)
        for position, table in tables:
            self._words[position] = 8 * len(self._words)
            self._links.append((position, None))
            for word in table:
                self._words.append(word) if type(word) is int else self._write(word, tables)
        touched = [buffer for _, buffer in self._links[first_link:] if buffer]
        for buffer in touched if self._lazy_copies else ():
            self.force(buffer)
        step = self.step_count
        for buffer in touched:
            self._lifetimes[buffer] = self._lifetimes.get(buffer, (step,))[0], step
        if problem:
            self._problems[step] = problem
        self._steps.append((cache.address(kernel, kinds), first, tasks))

    def _write(self, argument: Any, tables: list[tuple[int, list[int | Tensor]]]) -> Kind:
        if isinstance(argument, int):
            self._words.append(argument)
            return int
        if isinstance(argument, Tensor):
            self._links.append((len(self._words), argument.buffer))
            self._words.append(argument.offset * argument.dtype.itemsize)
            return argument.dtype
        if isinstance(argument, list):
            tables.append((len(self._words), argument))
            self._words.append(0)
            return INT64
        if isinstance(argument, tuple):
            kinds: tuple[Kind, ...] = getattr(argument, "_make", tuple)(self._write(part, tables) for part in argument)
            return kinds
        assert isinstance(argument, str), f"{type(argument)} cannot be passed to a kernel"
        return argument

    def finish(self, externals: Sequence[Buffer] = ()) -> Tape:
        """`externals` are the buffers that each run will supply: its inputs and outputs."""
        bases = {buffer: FIRST_EXTERNAL_BASE + index for index, buffer in enumerate(externals)}
        constants = {buffer for buffer in self._lifetimes if buffer.array is not None}
        offsets, arena_bytes = arena.lay_out(
            {buffer: span for buffer, span in self._lifetimes.items() if buffer not in bases and buffer.array is None}
        )
        words, relative = list(self._words), []
        for position, buffer in self._links:
            if buffer is None:
                relative.append((position, WORDS_BASE))
            elif buffer in constants:
                words[position] += buffer.address
            else:
                words[position] += offsets.get(buffer, 0)
                relative.append((position, bases.get(buffer, ARENA_BASE)))
        relative_words, their_bases = np.array(relative, np.int64).reshape(-1, 2).T.copy()
        return Tape(
            np.array(self._steps, np.int64).reshape(-1, STEP_WORDS),
            np.array(words, np.int64),
            relative_words,
            their_bases,
            arena_bytes,
            constants,
            self._problems,
            min(self.threads, max((tasks for _, _, tasks in self._steps), default=1)),
        )
