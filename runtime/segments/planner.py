"""Plans a segment for given shapes, by linking the plans of its blocks."""

import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.ir.graph import Constant, Node
from atc_det.runtime.packing import PackedWeight
from atc_det.runtime.planning.linker import Part, link
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand
from atc_det.runtime.planning.tape import Tape
from atc_det.runtime.planning.tensor import Buffer, DType, Shape, Tensor, constant, dense_strides
from atc_det.runtime.segments.blocks import Block, BlockPlan, NodeError, blocks_of, form_of, plan_block
from atc_det.runtime.segments.partition import Segment

PLANS_KEPT_FOR_A_PATTERN = 8
# All that planning may read of each input: its shape, its type, and its contents if they are known.
Key: TypeAlias = tuple[tuple[Shape, DType, bytes | None], ...]


@dataclass(frozen=True)
class SegmentPlan:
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


class SegmentPlanner:
    def __init__(
        self, segment: Segment, stored: Mapping[str, Constant], threads: int, eager_plan: Callable[[], Plan]
    ) -> None:
        self._segment, self._threads, self._eager_plan = segment, threads, eager_plan
        names = {name for node in segment.nodes for name in node.inputs if name in stored}
        self._blocks = blocks_of(segment, {name: _as_operand(stored[name]) for name in names})
        patterns = {block.pattern for block in self._blocks}
        self._block_plan = lru_cache(PLANS_KEPT_FOR_A_PATTERN * len(patterns) + len(self._blocks))(plan_block)

    def plan(self, inputs: Key) -> SegmentPlan:
        values = {name: _fed(*described) for name, described in zip(self._segment.reads, inputs, strict=True)}
        externals, outputs, parts, plans = [x.buffer for x in values.values()], dict[str, Tensor](), [], []
        for block in self._blocks:
            slots = dict(block.slots)
            forms = tuple([form_of(values[name], is_known, slots) for name, is_known in block.reads])
            try:
                plan = self._block_plan(block.pattern, forms, len(slots), self._threads, self._eager_plan)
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
        return SegmentPlan(
            tape,
            [(x.shape, x.dtype) for x in ordered],
            self._blocks,
            plans,
            sum(x.size * x.dtype.itemsize for x in ordered),
        )


def _as_operand(stored: Constant) -> Tensor | PackedOperand:
    if isinstance(stored, PackedWeight):
        return PackedOperand.of(stored)
    if stored.ndim == stored.itemsize == 1 and stored.size > 1 and (stored == stored[0]).all():
        return constant(stored[0]).broadcast_to(stored.shape)  # So that planning can see a zero point of all zeros.
    return constant(stored)


def _fed(shape: Shape, dtype: DType, contents: bytes | None) -> Tensor:
    if contents is None:
        return Tensor(Buffer(0), dtype, shape, dense_strides(shape))
    return constant(np.frombuffer(contents, dtype).reshape(shape))


def failure(node: Node, error: OperandError) -> AtcError:
    problem = f"The {node} cannot run: {error}"
    return error.reported_as(Code.NODE_FAILED, problem, "Check the shapes and values of the feeds.")
