"""Plans a segment for the shapes at hand, keeps the plans, and runs them."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.execution import profile
from atc_det.runtime.execution.blocks import Block, BlockPlan, NodeError, blocks_of, form_of, plan_block
from atc_det.runtime.execution.forecast import Forecast, Key
from atc_det.runtime.execution.stages import Segment
from atc_det.runtime.ir.graph import Constant, Node
from atc_det.runtime.packing import PackedWeight
from atc_det.runtime.planning.arena import aligned_bytes
from atc_det.runtime.planning.linker import Part, link
from atc_det.runtime.planning.products import Panelled
from atc_det.runtime.planning.tape import StepError, Tape
from atc_det.runtime.planning.tensor import Array, Buffer, DType, Shape, Tensor, constant, dense_strides
from atc_det.runtime.system.memory_limit import claim

PLANS_KEPT, PLANS_KEPT_FOR_A_PATTERN = 64, 8


@dataclass(frozen=True)
class _Planned:
    tape: Tape
    outputs: list[tuple[Shape, DType]]
    blocks: list[Block]
    plans: list[BlockPlan]
    output_bytes: int

    def node_of(self, step: int) -> Node:
        for block, plan in zip(self.blocks, self.plans, strict=True):
            if step < len(plan.tape.steps):
                return block.nodes[bisect.bisect(plan.first_steps, step) - 1]
            step -= len(plan.tape.steps)
        raise IndexError(step)


class Arenas:
    """Working memory, kept between runs. Each concurrent run borrows a block of its own."""

    def __init__(self) -> None:
        self._idle: list[Array] = []

    def shortfall(self, size: int) -> int:
        """The bytes that borrowing `size` would add to the process."""
        return max(size - sum(map(len, self._idle[-1:])), 0)

    @contextmanager
    def borrow(self, size: int) -> Iterator[Array]:
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = aligned_bytes(size)
        if len(arena) < size:
            del arena  # Before its successor is allocated.
            arena = aligned_bytes(size + size // 8)  # A growing cache asks for a little more at every token.
        yield arena
        # Not after an exception: an interrupted run's helpers may still be writing to it.
        self._idle.append(arena)


class SegmentRunner:
    def __init__(self, segment: Segment, stored: Mapping[str, Constant], threads: int, arenas: Arenas) -> None:
        self._segment, self._threads, self._arenas = segment, threads, arenas
        self._are_known = [name in segment.known for name in segment.reads]
        names = {name for node in segment.nodes for name in node.inputs if name in stored}
        self._blocks = blocks_of(segment, {name: _as_operand(stored[name]) for name in names})
        patterns = {block.pattern for block in self._blocks}
        self._block_plan = lru_cache(PLANS_KEPT_FOR_A_PATTERN * len(patterns) + len(self._blocks))(plan_block)
        self._planned = lru_cache(PLANS_KEPT)(self._plan)
        self._forecast = Forecast()

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        arrays = [x if _is_plain(x) else _made_plain(x) for x in inputs]
        pairs = zip(arrays, self._are_known, strict=True)
        key = tuple([(x.shape, x.dtype, x.tobytes() if is_known else None) for x, is_known in pairs])
        planned = self._planned(key)
        upcoming = self._forecast.after(key) if planned.tape.threads > 1 else None
        claim(planned.output_bytes + self._arenas.shortfall(planned.tape.arena_bytes))
        outputs = [np.empty(shape, dtype) for shape, dtype in planned.outputs]
        with self._arenas.borrow(planned.tape.arena_bytes) as arena:
            try:
                job = planned.tape.run(
                    arena, [*arrays, *outputs], partial(self._plan_ahead, upcoming) if upcoming else None
                )
            except StepError as error:
                raise failure(planned.node_of(error.step), error) from None
        if self._segment.nodes and profile.is_recording():
            for step, seconds in enumerate(job.step_seconds()):
                profile.record(planned.node_of(step), seconds)
        return outputs

    def _plan_ahead(self, inputs: Key) -> None:
        """Runs while the helpers begin on the tape, so that they do not stand idle through the next run's planning."""
        with suppress(AtcError, MemoryError):  # Shapes that the model cannot take may never come.
            self._planned(inputs)

    def _plan(self, inputs: Key) -> _Planned:
        values = {name: _fed(*described) for name, described in zip(self._segment.reads, inputs, strict=True)}
        externals, outputs, parts, plans = [x.buffer for x in values.values()], dict[str, Tensor](), [], []
        for block in self._blocks:
            slots = dict(block.slots)
            forms = tuple([form_of(values[name], is_known, slots) for name, is_known in block.reads])
            try:
                plan = self._block_plan(block.pattern, forms, len(slots), self._threads)
            except NodeError as error:
                raise failure(block.nodes[error.index], error) from None
            buffers = [*slots, *map(Buffer, plan.sizes)]
            results = [x if slot is None else Tensor(buffers[slot], *x[1:]) for slot, x in plan.results]
            values.update(zip(block.exports, results, strict=False))
            outputs.update(zip(block.outputs, results[len(block.exports) :], strict=True))
            parts.append(Part(plan.tape, buffers, plan.touched))
            plans.append(plan)
        ordered = [outputs[name] for name in self._segment.outputs]
        tape = link(parts, [*externals, *(x.buffer for x in ordered)])
        return _Planned(
            tape,
            [(x.shape, x.dtype) for x in ordered],
            self._blocks,
            plans,
            sum(x.size * x.dtype.itemsize for x in ordered),
        )


def _is_plain(x: Array) -> bool:
    return type(x) is np.ndarray and x.flags.c_contiguous and x.flags.aligned


def _made_plain(x: object) -> Array:
    """Only a forged artifact gets something else past the compiler's types, through a subgraph."""
    if not isinstance(x, np.ndarray | np.generic):
        raise AtcError(Code.BAD_ARTIFACT, "The artifact takes a sequence or nothing for a tensor. Compile it again.")
    return np.array(x, order="C")


def _as_operand(stored: Constant) -> Tensor | Panelled:
    if isinstance(stored, PackedWeight):
        return Panelled.of(stored)
    if stored.ndim == stored.itemsize == 1 and stored.size > 1 and (stored == stored[0]).all():
        return constant(stored[0]).broadcast_to(stored.shape)  # So that planning can see a zero point of all zeros.
    return constant(stored)


def _fed(shape: Shape, dtype: DType, contents: bytes | None) -> Tensor:
    if contents is None:
        return Tensor(Buffer(0), dtype, shape, dense_strides(shape))
    return constant(np.frombuffer(contents, dtype).reshape(shape))


def failure(node: Node, error: OperandError) -> AtcError:
    return AtcError(Code.NODE_FAILED, f"The {node} cannot run: {error}. Check the shapes and values of the feeds.")
