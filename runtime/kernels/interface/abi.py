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

# tape.py. An instruction is (opcode, target, a, b), where a and b index a frame of words, and so do most targets.
ADD, MULTIPLY, DIVIDE, MIN, MAX = range(5)  # An overflow, or a divisor below 1, fails like a guard.
GUARD_LESS, GUARD_EQUAL = 5, 6  # The comparison must come out as the target says.
CALL = 7  # The kernel at a, on the words from b on.
LOAD = 8  # b bytes from the address a, or -b signed ones.
STORE = 9  # b bytes of a, to the target, which counts bytes.
STOP_IF_ZERO = 10
LOOP = 11  # Adds 1 to a, and jumps to the target while a is below b.
LAUNCH = 12  # b tasks of the kernel at a, on the words from the target on.
# How a run of the code ends.
STOPPED, PAUSED, GUARD_FAILED, KERNEL_FAILED = range(4)
# A frame's header. Its three parts have a cache line each: the step on offer, its progress, and the caller's own words.
UNCLAIMED, FROM_FRONT, FROM_BACK, KERNEL, WORDS, TASKS, CLOSED = range(7)
UNFINISHED, FAILED = 16, 17
POSITION, PROFILE, FRAME, CODE, ARENA, ARENA_BYTES, ARENA_CAPACITY = range(26, 33)
# A loop's plans form a ring of frames. When a guard fails, the next frame gets the inputs and tries that iteration.
NEXT, INPUT_COUNT, CURRENT, FAILED_AT, FIRST_TO_FAIL, HEADER_WORDS = range(33, 39)
ITERATION = HEADER_WORDS  # A loop's first input.

# program.py. An operand is in a tensor; in a register, whose address is its number; or in the caller's block.
IN_TENSOR, IN_REGISTER, IN_BLOCK = range(3)
TILE_ELEMENTS, REGISTERS = 64 * LANES, 64

# product.py. Part of the arithmetic: where a chain restarts, it does so after this many terms.
CHAIN_LENGTH = 256
# These decide speed alone. A tile fills the register file: 12 of AVX2's 16, 24 of the 32 of AVX-512 and Arm.
TILE_ROWS, TILE_COLUMNS = 6, LANES * (4 if HAS_AVX512 else 1)
# Processors with AVX2 alone mostly have half the second-level cache.
MAX_TASK_ROWS, TASK_ROW_BYTES = 132 if HAS_ONLY_AVX2 else 264, 1024

# interpolation.py. The most elements of a row that one task makes.
LINE_ELEMENTS = 2048

# attention.py. The elements of scratch memory that a task's scores and results may take.
ATTENTION_SCRATCH = 640 << 10

# ranking.py. A row is sorted whole if one element in so many is wanted.
SORTED_SHARE = 8

# sliding.py. With registers to spare, two vectors of channels share the search for each tap.
MAX_WINDOW_ROWS, MAX_WINDOW_COLUMNS, WINDOW_LANES = 224, 256, LANES * (2 if HAS_AVX512 else 1)
# sweeping.py. A task's results stay in the first-level cache.
MAX_SWEEP_VECTORS = 256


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


class Taps(NamedTuple):
    """How an axis of `size` elements, `stride` apart, is resized. The tables are dense, as [taps, outputs]."""

    indices: Pointer
    weights: Pointer
    taps: int
    outputs: int
    size: int
    stride: int


class Reducer(NamedTuple):
    """Vectors are lifted into states, which merge in order within a chunk and as a binary tree between chunks."""

    chunk: int
    lift: Function
    merge: Function
    finish: Function


# The error bounds in exact_sum.py rest on this chunk.
EXACT_SUM = Reducer(64, exact_sum.lift, exact_sum.merge, exact_sum.finish)
EXACT_SUM_FLOAT64 = Reducer(64, exact_sum.lift_float64, exact_sum.merge_float64, exact_sum.finish_float64)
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


class Frames(NamedTuple):
    """What a Fourier transform reads: `total` frames of `points` points each, which zeros fill up to `length`."""

    data: Pointer
    strides: Pointer
    point_stride: int
    part_stride: int
    window: Pointer
    window_stride: int
    total: int
    points: int
    parts: int
    length: int


class Spectra(NamedTuple):
    """What it writes, after dividing by `divisor`. A bin's parts are adjacent, and a one-sided inverse has only one."""

    data: Pointer
    strides: Pointer
    bin_stride: int
    bins: int
    parts: int
    divisor: int


class Groups(NamedTuple):
    """A scatter's updates by their target. Group g has `order[starts[g]:starts[g + 1]]`. Empty groups come last."""

    targets: Pointer
    starts: Pointer
    order: Pointer
    most: int


class Suppression(NamedTuple):
    """Each class has `length` words of `heaps`, room for `limit` boxes in `kept` and `corners`, and one of `counts`."""

    counts: Pointer
    kept: Pointer
    corners: Pointer
    heaps: Pointer
    boxes: Pointer
    scores: Pointer
    classes: int
    length: int
    limit: int
    is_centred: int
    thresholds: Pointer  # Of the overlap and of the score.
    has_least_score: int


class Regions(NamedTuple):
    """`images` and `out` are dense and channels-last. A box is (image, x1, y1, x2, y2). A task is a row of bins."""

    out: Pointer
    images: Pointer
    sizes: tuple[int, int, int, int]
    boxes: Pointer
    bins_down: int
    bins_across: int


class Windows(NamedTuple):
    """Taps that lie outside the image are read from `padding` instead.

    `axes` is a count, then for each axis from the innermost: its outputs, stride, padding before, size, taps and
    dilation; a bit for each tap of a window that is first along this axis; and the shift to the next along it.
    """

    data: Pointer
    position_strides: Pointer
    tap_offsets: Pointer
    taps: int
    weights: Pointer  # [taps, channels], with a step of 0 where there are none.
    weight_step: int
    axes: Pointer
    padding: Pointer  # WINDOW_LANES times the value that every window also starts from.


class Sweep(NamedTuple):
    """Rows of windows. Those of a row are `spread` lanes apart, and lanes are `lane_stride` elements apart."""

    data: Pointer
    row_strides: Pointer
    lane_stride: int
    spread: int
    last_start: int  # The highest offset at which a window starts.
    term_strides: Pointer
    terms: int
    restarts: int  # The terms in a chain, or 0 for unbroken ones.
    weights: Pointer
    filter_strides: Pointer  # Where each row's weights start.
    weight_step: int  # 0 where there are none.
    initial: Pointer
