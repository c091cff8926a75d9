"""Places a plan's intermediate buffers in one block of memory.

Buffers whose lifetimes do not overlap share a slot, which is as large as the largest of them. So one layout holds at
every shape, and the size program only has to add up the slots.
"""

import bisect
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import groupby

import numpy as np

from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.planning.sizes import SizeProgram, block_of, maximum, value_of
from atc_det.runtime.planning.tensor import Array, Buffer, address_of

ALIGNMENT = 64
# A buffer does not take a slot this many times its size, which a large one may need while it lives.
_MOST_WASTE = 32


def aligned_bytes(size: int) -> Array:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + max(size, 1)]


def assign_slots(spans: Sequence[tuple[int, int, int]]) -> list[list[int]]:
    """The members of each slot, given each buffer's size and the first and last step that touch it."""
    births = [(first, False, index) for index, (_, first, _) in enumerate(spans)]
    deaths = [(last, True, index) for index, (_, _, last) in enumerate(spans)]
    slots, sizes, slot_of, free = list[list[int]](), list[int](), dict[int, int](), list[tuple[int, int, int]]()
    for step, is_death, index in sorted(births + deaths):
        if is_death:  # Among equal slots, the last to be freed is still in cache.
            bisect.insort(free, (sizes[slot_of[index]], -step, slot_of[index]))
            continue
        size = max(spans[index][0], ALIGNMENT)
        place = bisect.bisect(free, (size,))
        if place == len(free) or free[place][0] > _MOST_WASTE * size:
            place -= 1  # The largest of the smaller ones grows.
        if place < 0:
            slots.append([])
            sizes.append(size)
        slot = slot_of[index] = len(slots) - 1 if place < 0 else free.pop(place)[2]
        slots[slot].append(index)
        sizes[slot] = max(sizes[slot], size)
    return slots


def lay_out(sizes: SizeProgram, lifetimes: Mapping[Buffer, tuple[int, int]]) -> dict[Buffer, tuple[int, int]]:
    """For each buffer, the word of the frame that gets its address, and the block that writes it there.

    The frame's ARENA_BYTES gets the arena's size, and a guard holds it to ARENA_CAPACITY, since in a loop it can grow.
    """
    places, end = dict[Buffer, tuple[int, int]](), sizes.register(0)
    ordered = sorted(lifetimes, key=lambda buffer: block_of(buffer.nbytes))
    for block, group in groupby(ordered, lambda buffer: block_of(buffer.nbytes)):
        buffers, code, addressing = list(group), sizes.blocks[block], sizes.blocks[max(block, 1)]
        for members in assign_slots([(value_of(buffer.nbytes), *lifetimes[buffer]) for buffer in buffers]):
            distinct = {sizes.register(x): x for x in (buffers[index].nbytes for index in members)}
            largest = reduce(maximum, distinct.values())
            size, address = sizes.register((largest + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT), sizes.allocate(2)
            addressing.append((abi.ADD, address, abi.ARENA, end))
            code.append((abi.ADD, address + 1, end, size))
            places |= {buffers[index]: (address, max(block, 1)) for index in members}
            end = address + 1
        code.append((abi.ADD, abi.ARENA_BYTES, end, sizes.register(0)))
        code.append((abi.GUARD_LESS, 0, abi.ARENA_CAPACITY, end))
    return places
