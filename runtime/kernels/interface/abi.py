"""The structs that kernels take, and the sizes on which a kernel and its planner must agree."""

from typing import Any, NamedTuple, TypeAlias

from atc_det.runtime.kernels.interface.names import exact_sum, formulas, reduction
from atc_det.runtime.kernels.interface.target import HAS_AVX512, HAS_ONLY_AVX2

# A plan passes a tensor or a table for a pointer, and a name for a function.
Pointer: TypeAlias = Any
Function: TypeAlias = Any

# The same on every processor: LLVM splits a vector over as many registers as it needs.
LANES = 16
# Each thread's private memory, which a task may use as it likes. It is 64-byte aligned.
SCRATCH_BYTES = 7 << 19

# tape.py. A step is (kernel address, index of its first word, task count). Its counters fill a cache line.
STEP_WORDS, COUNTER_WORDS = 3, 8
CLAIMED, FINISHED, FAILED, ENDED_AT, FROM_FRONT, FROM_BACK = range(6)
# One more line of counters follows the steps'. Its first word is set to make every thread leave.
ABANDONED = 0
# Workers are 0 and 1. The caller leaves after each slice of time, so that Python can run its signal handlers.
CALLER, UNFINISHED = 2, -1

# program.py. An operand is in a tensor; in a register, whose address is its number; or in the caller's block.
IN_TENSOR, IN_REGISTER, IN_BLOCK = range(3)
TILE_ELEMENTS, REGISTERS = 64 * LANES, 64

# product.py. Part of the arithmetic: where a chain restarts, it does so after this many terms.
CHAIN_LENGTH = 256
# These decide speed alone. A tile fills the register file: 12 of AVX2's 16, 24 of the 32 of AVX-512 and Arm.
TILE_ROWS, TILE_COLUMNS = 6, LANES * (4 if HAS_AVX512 else 1)
# Processors with AVX2 alone mostly have half the second-level cache.
MAX_TASK_ROWS, TASK_ROW_BYTES = 132 if HAS_ONLY_AVX2 else 264, 1024

# attention.py. The elements of scratch memory that a task's scores and results may take.
ATTENTION_SCRATCH = 640 << 10

# windows.py. With registers to spare, two vectors of channels share the search for each tap.
MAX_WINDOW_ROWS, MAX_WINDOW_COLUMNS, WINDOW_LANES = 224, 256, LANES * (2 if HAS_AVX512 else 1)


class Left(NamedTuple):
    """A product's left operand. Each `strides` is a stride table."""

    data: Pointer
    batch_strides: Pointer
    row_strides: Pointer
    depth_strides: Pointer


class Right(NamedTuple):
    """A product's right operand. `panel_stride` is the distance from one column to the 16th after it."""

    data: Pointer
    batch_strides: Pointer
    depth_strides: Pointer
    column_stride: int
    panel_stride: int
    is_packed: int


class Stage(NamedTuple):
    """One of attention's two products."""

    right: Right
    depth: int
    restarts: int
    columns: int
    epilogue: Pointer


class Indices(NamedTuple):
    """Each gathered slice has `depth` consecutive indices, into axes whose sizes and strides are listed."""

    data: Pointer
    index_strides: Pointer
    depth: int
    sizes: Pointer
    strides: Pointer


class Reducer(NamedTuple):
    """Vectors are lifted into states, which merge in order within a chunk and as a binary tree between chunks."""

    chunk: int
    lift: Function
    merge: Function
    finish: Function


# The error bound in exact_sum.py rests on this chunk.
EXACT_SUM = Reducer(64, exact_sum.lift, exact_sum.merge, exact_sum.finish)
EXACT_SUM_FLOAT64 = Reducer(1024, formulas.identity, formulas.add, exact_sum.finish_float64)
TREE_SUM = Reducer(32, formulas.identity, formulas.add, reduction.keep_state)
MAXIMUM = Reducer(1024, formulas.identity, formulas.maximum, reduction.keep_state)
MINIMUM = Reducer(1024, formulas.identity, formulas.minimum, reduction.keep_state)
# One chunk, so that the factors of a single run are multiplied in order.
PRODUCT = Reducer(1 << 56, formulas.identity, formulas.multiply, reduction.keep_state)


class Terms(NamedTuple):
    """What a reduction adds up."""

    data: Pointer
    output_strides: Pointer
    strides: Pointer
    per_output: int
    neutral: Pointer


class Rows(NamedTuple):
    source: Pointer
    out: Pointer
    total: int
    length: int
    share: int


class Regions(NamedTuple):
    """`images` and `out` are dense and channels-last. A box is (image, x1, y1, x2, y2). A task is a row of bins."""

    out: Pointer
    images: Pointer
    sizes: tuple[int, int, int, int]
    boxes: Pointer
    bins_down: int
    bins_across: int


class Windows(NamedTuple):
    """Bit t of a position's word in `outside` says that tap t is padding, and is read from `padding` instead."""

    data: Pointer
    position_strides: Pointer
    tap_offsets: Pointer
    taps: int
    weights: Pointer  # [taps, channels], with a step of 0 where there are none.
    weight_step: int
    outside: Pointer
    positions: int
    padding: Pointer  # WINDOW_LANES times the value that every window also starts from.
