"""Plans an iteration of a Loop or Scan as a tape that repeats itself.

The body's segments follow one another, and the size program reads from memory what each needs of those before. Every
guard comes before the first write to the loop's state, so an iteration that one plan gives up on can be run by another.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from atc_det.runtime.errors import OperandError, require
from atc_det.runtime.ir.graph import Constant, Graph, Node
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.planning.evaluation import assign, copy
from atc_det.runtime.planning.expressions import expr
from atc_det.runtime.planning.known import MOST_ELEMENTS
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.tensor import BOOL, INT64, Array, Buffer, Tensor, constant, dense_strides, from_words
from atc_det.runtime.segments.tracing import Labels, SegmentPlan, Symbols, Tracer, failure, split_forms

_AMPLE = 1 << 60


class LoopState(NamedTuple):
    """What the body captures and carries, what a Scan takes rows from, and what gets a row from each iteration."""

    captured: Sequence[Array]
    carried: Sequence[Array]
    series: Sequence[Array]
    stacks: Sequence[Array]

    def arrays(self) -> list[Array]:
        return [*self.captured, *self.carried, *self.series, *self.stacks]

    def inputs(self, index: int, stop: int, capacities: Sequence[int]) -> tuple[Hashable, list[int]]:
        """What a plan is made for, and its input words. `capacities` are the bytes that each carried value may take."""
        signature, sizes = split_forms([(x.dtype, x.shape, None) for x in self.arrays()])
        return (signature, len(self.series)), [index, stop, *capacities, *sizes]

    def carried_words(self) -> list[range]:
        """Where the frame has the shape of each carried value."""
        first = abi.HEADER_WORDS + 2 + len(self.carried) + sum(x.ndim for x in self.captured)
        return [range(*ends) for ends in pairwise(accumulate((x.ndim for x in self.carried), initial=first))]


class LoopTracer:
    def __init__(
        self, node: Node, body: Graph, constants: Mapping[str, Constant], tracers: Sequence[Tracer], labels: Labels
    ) -> None:
        self._node, self._body, self._constants, self._tracers, self._labels = node, body, constants, tracers, labels
        self.captures = [name for name in body.captures if name not in constants]

    def trace(self, state: LoopState, index: int, present: Mapping[str, Any]) -> SegmentPlan:
        """`present` has the values that the iteration `index` had in Python."""
        plan = self._tracers[0].new_plan(any(tracer.is_layout_visible for tracer in self._tracers))
        signature, words = state.inputs(index, index + 1, [_AMPLE] * len(state.carried))
        symbols = Symbols(plan.sizes, self._labels, len(words))
        now, stop, *capacities = (symbols.size(word, None) for word in words[: 2 + len(state.carried)])
        inputs = [value.name for value in self._body.inputs]
        names = iter([*self.captures, *inputs[not state.series :][: len(state.carried)]])
        groups = [[symbols.tensor(next(names, ""), (x.dtype, x.shape, None)) for x in arrays] for arrays in state]
        (captured, carried, series, stacks), externals = groups, [x.buffer for group in groups for x in group]
        given = [*carried, *(x.at(0, now) for x in series)] if series else [from_words([now], INT64, ()), *carried]
        values = dict(zip([*self.captures, *inputs], [*captured, *given], strict=True))
        try:
            if not series:
                require(carried[0].dtype == BOOL, "the condition is no bool")
                bool(_known(plan, carried[0], state.carried[0]).words()[0])  # The guard that ends the loop.
            results = self._plan_body(plan, values, present)
            targets = [*map(_resized, carried, results, capacities), *(x.at(0, now) for x in stacks)]
            _write_back(plan, results, targets, externals)
        except OperandError as error:
            raise failure(self._node, error) from None
        shapes = zip(state.carried_words(), results, strict=False)
        plan.repeat(stop, {word: size for places, x in shapes for word, size in zip(places, x.shape, strict=True)})
        return SegmentPlan(signature, plan.finish(externals), [], plan.sizes.leaks)

    def _plan_body(self, plan: Plan, values: dict[str, Tensor], present: Mapping[str, Any]) -> list[Tensor]:
        for tracer in self._tracers:
            segment = tracer.segment
            inputs = [_known(plan, values[n], present[n]) if n in segment.known else values[n] for n in segment.reads]
            # Materialised as when Python runs it, so that level 1's sums meet the same layouts.
            values.update(
                zip(segment.outputs, tracer.materialise(plan, tracer.plan(plan, inputs), inputs), strict=True)
            )
        plan.owner = None
        return [values.get(value.name) or constant(self._constants[value.name]) for value in self._body.outputs]


def _known(plan: Plan, x: Tensor, present: Array) -> Tensor:
    require(x.shape == present.shape and present.size <= MOST_ELEMENTS, "too much of it is needed while planning")
    return x if x.buffer.array is not None else plan.read(x, present)


def _resized(old: Tensor, new: Tensor, capacity: int) -> Tensor:
    """The place of a carried value, in the shape that it has next."""
    require(old.rank == new.rank and new.size * new.dtype.itemsize <= capacity, "a carried value changes its rank")
    return old if new is old else old.view(new.shape, dense_strides(new.shape))


def _write_back(plan: Plan, results: list[Tensor], targets: Sequence[Tensor], externals: Sequence[Buffer]) -> None:
    pairs = []
    for x, target in zip(results, targets, strict=True):
        require((x.dtype, x.shape) == (target.dtype, target.shape), "a result changes between iterations")
        if x is not target:  # A body may hand on its inputs in another order.
            pairs.append((target, copy(plan, x) if x.buffer in externals else x))
    for target, x in pairs:
        assign(plan, target, expr(x))
