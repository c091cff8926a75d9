"""The ranges of memory that a product's epilogue will touch, to be prefetched while it multiplies.

A product with a short k otherwise spends a quarter of its time waiting for them. A list is a count, then each
range's next address and its end.
"""

from atc_det.runtime.kernels.interface.abi import IN_TENSOR, Pointer
from atc_det.runtime.kernels.native.jit import inlined

LINE_BYTES, _MOST = 64, 4
LIST_WORDS = 1 + 2 * _MOST
# A smaller rectangle is likely to be in cache.
_FEWEST_ELEMENTS = 8192


@inlined
def list_ranges(ranges: Pointer, program: Pointer, top: int, height: int, left: int, width: int) -> None:
    ranges[0], cursor = 0, program + 4
    for _ in range(program[0] if program[2] == 1 and height * width >= _FEWEST_ELEMENTS else 0):
        operands, cursor = cursor[1], cursor + 2
        for _ in range(operands):
            if cursor[0] == IN_TENSOR and cursor[3] == 1 and cursor[4] == width and ranges[0] < _MOST:
                start = cursor[1] + (top * width + left) * cursor[2]
                ranges[0] += 1
                ranges[2 * ranges[0] - 1], ranges[2 * ranges[0]] = start, start + height * width * cursor[2]
            cursor = cursor + 5


@inlined
def next_lines(ranges: Pointer, lines: int) -> int:
    """The address of the next lines to ask for, or 0 when none is left."""
    if ranges[0] == 0:
        return 0
    last = ranges + (2 * ranges[0] - 1)
    start = last[0]
    last[0] += lines * LINE_BYTES
    ranges[0] -= last[0] >= last[1]
    return int(start)
