"""The stretches of memory that a product's epilogue will touch, to be prefetched while it multiplies.

A product with a short k otherwise spends a quarter of its time waiting for them. A list is a count, then each
stretch's next address and its end.
"""

from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Pointer
from atc_det.runtime.kernels.program import IN_TENSOR

LINE_BYTES, _MOST = 64, 4
LIST_WORDS = 1 + 2 * _MOST
# A smaller rectangle is likely to be in cache.
_FEWEST_ELEMENTS = 8192


@inlined
def list_wishes(wishes: Pointer, program: Pointer, top: int, height: int, left: int, width: int) -> None:
    wishes[0], cursor = 0, program + 4
    for _ in range(program[0] if program[2] == 1 and height * width >= _FEWEST_ELEMENTS else 0):
        operands, cursor = cursor[1], cursor + 2
        for _ in range(operands):
            if cursor[0] == IN_TENSOR and cursor[3] == 1 and cursor[4] == width and wishes[0] < _MOST:
                start = cursor[1] + (top * width + left) * cursor[2]
                wishes[0] += 1
                wishes[2 * wishes[0] - 1], wishes[2 * wishes[0]] = start, start + height * width * cursor[2]
            cursor = cursor + 5


@inlined
def next_wish(wishes: Pointer, lines: int) -> int:
    """The address of the next lines to ask for, or 0 when none is left."""
    if wishes[0] == 0:
        return 0
    wish = wishes + (2 * wishes[0] - 1)
    start = wish[0]
    wish[0] += lines * LINE_BYTES
    wishes[0] -= wish[0] >= wish[1]
    return int(start)
