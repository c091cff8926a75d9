"""Cuts a segment into blocks, which are planned apart.

A block's plan follows from its pattern and from the shapes that it is given, and holds no address of a weight. So
a model's layers share their plans, and a new shape redoes only the blocks that it reaches.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from atc_det.runtime.errors import OperandError
from atc_det.runtime.ir.graph import Graph, Node
from atc_det.runtime.operators.dispatch import plan_node
from atc_det.runtime.planning.evaluation import materialise
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand
from atc_det.runtime.planning.tape import Tape
from atc_det.runtime.planning.tensor import Buffer, DType, Shape, Tensor
from atc_det.runtime.segments.partition import Segment

Stored: TypeAlias = Tensor | PackedOperand

# Operators take short cuts for some constants of this size, such as an index or an exponent.
_SMALL_BYTES = 64
_SHORT_BLOCK, _LONG_BLOCK = 8, 64


class Form(NamedTuple):
    """All that planning may see of a tensor. `slot` numbers its buffer among those that the block is given."""

    slot: int
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int
    contents: bytes | None


def form_of(x: Tensor, is_known: bool, slots: dict[Buffer, int]) -> Form:
    if x.buffer.array is not None and (is_known or x.buffer.nbytes <= _SMALL_BYTES):
        return Form(-1, x.dtype, x.shape, x.strides, x.offset, x.buffer.array.tobytes())
    return Form(slots.setdefault(x.buffer, len(slots)), x.dtype, x.shape, x.strides, x.offset, None)


@dataclass(frozen=True, eq=False)
class Pattern:
    """The nodes of the first block that has it. Equal blocks share one object."""

    nodes: Sequence[Node]
    known: frozenset[str]
    constants: dict[str, Any]
    reads: Sequence[str]
    exports: Sequence[str]
    outputs: Sequence[str]


@dataclass(frozen=True)
class Block:
    """`slots` numbers the buffers of its constants. `outputs` are the segment's, among what it makes."""

    pattern: Pattern
    nodes: Sequence[Node]
    slots: dict[Buffer, int]
    reads: Sequence[tuple[str, bool]]
    exports: Sequence[str]
    outputs: Sequence[str]


@dataclass(frozen=True)
class BlockPlan:
    """The tape's externals are the given buffers, then new ones of `sizes`. A result is in one of them, or constant."""

    tape: Tape
    sizes: list[int]
    touched: list[int]
    results: list[tuple[int | None, Tensor]]
    first_steps: list[int]


class NodeError(OperandError):
    def __init__(self, index: int, cause: OperandError) -> None:
        super().__init__(str(cause), cause.reported_as)
        self.index = index


def blocks_of(segment: Segment, constants: Mapping[str, Stored]) -> list[Block]:
    groups, patterns, blocks = list(_groups(segment, constants)), dict[Hashable, Pattern](), []
    needed, wanted = set[str](), set(segment.outputs)
    for nodes in reversed(groups):
        made = dict.fromkeys(name for node in nodes for name in node.outputs if name)
        read = dict.fromkeys(name for node in nodes for name in node.inputs if name and name not in made)
        slots: dict[Buffer, int] = {}
        forms = {
            name: _stored_form(constants[name], name in segment.known, slots) for name in read if name in constants
        }
        reads = [name for name in read if name not in constants]
        exports = [name for name in made if name in needed]
        outputs = [name for name in made if name in wanted] if nodes else list(segment.outputs)
        reads += (name for name in outputs if not nodes)
        numbers = {name: number for number, name in enumerate(("", *reads, *forms, *made))}
        key = (
            tuple(_node_key(node, numbers) for node in nodes),
            tuple(forms.values()),
            *(tuple(numbers[name] for name in names) for names in (reads, exports, outputs)),
            tuple(name in segment.known for name in made),
        )
        pattern = patterns.setdefault(key, Pattern(nodes, segment.known, forms, reads, exports, outputs))
        blocks.append(Block(pattern, nodes, slots, [(n, n in segment.known) for n in reads], exports, outputs))
        needed.update(reads)
    return blocks[::-1]


def _groups(segment: Segment, constants: Mapping[str, Stored]) -> Iterator[list[Node]]:
    """Cuts by what the nodes are, not by their count, so that equal layers are cut alike.

    A block ends with a residual sum. One also begins where a feed joins in, as a KV cache does with its new shape.
    """
    fed, group, fed_here = set(segment.reads), list[Node](), set[str]()
    for node in segment.nodes:
        joining = fed.intersection(node.inputs) - fed_here
        if joining and len(group) >= _SHORT_BLOCK:
            yield group
            group, fed_here = [], set()
        group.append(node)
        fed_here |= joining
        is_product = any(isinstance(constants.get(name), PackedOperand) for name in node.inputs)
        has_residual = "epilogue" in node.attributes and node.inputs[-1] not in constants
        if is_product and len(group) >= (_SHORT_BLOCK if has_residual else _LONG_BLOCK):
            yield group
            group, fed_here = [], set()
    if group or not segment.nodes:
        yield group


def _stored_form(stored: Stored, is_known: bool, slots: dict[Buffer, int]) -> Any:
    if isinstance(stored, Tensor):
        return form_of(stored, is_known, slots)
    return PackedOperand(*(form_of(part, is_known, slots) if isinstance(part, Tensor) else part for part in stored))  # type: ignore[arg-type]


def _node_key(node: Node, numbers: Mapping[str, int]) -> Hashable:
    attributes = tuple((name, _attribute_key(value)) for name, value in node.attributes.items())
    inputs, outputs = ([numbers[name] for name in names] for names in (node.inputs, node.outputs))
    # Exporters write a sum of sizes either way round from one layer to the next.
    return node.op_type, attributes, tuple(sorted(inputs) if node.op_type == "Add" else inputs), tuple(outputs)


def _attribute_key(value: Any) -> Hashable:
    if isinstance(value, Graph):
        names = ("", *(info.name for info in value.inputs), *(name for node in value.nodes for name in node.outputs))
        numbers = {name: number for number, name in enumerate(names)}
        return len(value.inputs), *(_node_key(node, numbers) for node in value.nodes)
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def plan_block(
    pattern: Pattern, forms: Sequence[Form], slot_count: int, threads: int, eager_plan: Callable[[], Plan]
) -> BlockPlan:
    buffers = [Buffer(0) for _ in range(slot_count)]

    def stand_in(form: Any) -> Any:
        if isinstance(form, PackedOperand):
            return PackedOperand(*map(stand_in, form))
        if not isinstance(form, Form):
            return form
        if form.contents is None:
            return Tensor(buffers[form.slot], *form[1:-1])
        return Tensor(Buffer(len(form.contents), np.frombuffer(form.contents, np.uint8)), *form[1:-1])

    given = (*pattern.constants.items(), *zip(pattern.reads, forms, strict=True))
    values: dict[str, Any] = {"": None, **{name: stand_in(form) for name, form in given}}
    plan, eager, first_steps = Plan(threads), eager_plan(), []
    for index, node in enumerate(pattern.nodes):
        first_steps.append(plan.step_count)
        try:
            chosen = plan if pattern.known.isdisjoint(node.outputs) else eager
            results = plan_node(chosen, node, [values[name] for name in node.inputs])
        except OperandError as error:
            raise NodeError(index, error) from None
        values.update((name, result) for name, result in zip(node.outputs, results, strict=True) if name)

    slots = {buffer: slot for slot, buffer in enumerate(buffers)}
    outputs = []
    for name in pattern.outputs:
        outputs.append(materialise(plan, values[name], may_keep=values[name].buffer not in slots))
        slots[outputs[-1].buffer] = len(slots)
    results = [*(values[name] for name in pattern.exports), *outputs]
    for result in results:
        plan.force(result.buffer)
        if result.buffer.array is None:
            slots.setdefault(result.buffer, len(slots))
    touched = [slot for buffer, slot in slots.items() if plan.touches(buffer)]
    sizes = [buffer.nbytes for buffer in slots][slot_count:]
    return BlockPlan(plan.finish(list(slots)), sizes, touched, [(slots.get(x.buffer), x) for x in results], first_steps)
