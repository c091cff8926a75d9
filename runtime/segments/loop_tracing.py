"""Plans the iterations of a Loop or Scan as one tape.

The body's segments follow one another, and the size program reads from memory what each needs of those before. Every
guard comes before the first write to the loop's state, so Python can run an iteration again that the tape gave up on.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from atc_det.runtime.errors import OperandError, require
from atc_det.runtime.ir.graph import Constant, Graph, Node
from atc_det.runtime.kernels.interface import abi
from atc_det.runtime.planning.evaluation import assign, copy
from atc_det.runtime.planning.expressions import expr
from atc_det.runtime.planning.known import MOST_ELEMENTS
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.tensor import BOOL, INT64, Array, Tensor, constant, from_words
from atc_det.runtime.segments.tracing import Labels, SegmentPlan, Symbols, Tracer, failure, split_forms


class LoopState(NamedTuple):
    """What the body captures and carries, what a Scan takes rows from, and what gets a row from each iteration."""

    captured: Sequence[Array]
    carried: Sequence[Array]
    series: Sequence[Array]
    stacks: Sequence[Array]

    def arrays(self) -> list[Array]:
        return [*self.captured, *self.carried, *self.series, *self.stacks]


class LoopTracer:
    def __init__(
        self, node: Node, body: Graph, constants: Mapping[str, Constant], tracers: Sequence[Tracer], labels: Labels
    ) -> None:
        self._node, self._body, self._constants, self._tracers, self._labels = node, body, constants, tracers, labels
        self.captures = [name for name in body.captures if name not in constants]

    def trace(self, state: LoopState, index: int, present: Mapping[str, Any]) -> SegmentPlan:
        """`present` has the values of the iteration `index`. The tape's last two inputs are its start and its end."""
        plan = self._tracers[0].new_plan(any(tracer.is_layout_visible for tracer in self._tracers))
        inputs = [value.name for value in self._body.inputs]
        names = [*self.captures, *inputs[not state.series :][: len(state.carried)]]
        names += [""] * (len(state.series) + len(state.stacks))
        forms = [(x.dtype, x.shape, None) for x in state.arrays()]
        signature, words = split_forms(forms)
        symbols = Symbols(plan.sizes, self._labels, len(words) + 2)
        externals = [symbols.tensor(name, form) for name, form in zip(names, forms, strict=True)]
        parts = iter(externals)
        captured, carried, series, stacks = ([next(parts) for _ in arrays] for arrays in state)
        with plan.loop(symbols.size(index, None), symbols.size(index + 1, None), abi.ITERATION) as now:
            given = [*carried, *(x.at(0, now) for x in series)] if series else [from_words([now], INT64, ()), *carried]
            values = dict(zip([*self.captures, *inputs], [*captured, *given], strict=True))
            try:
                if not series:
                    require(carried[0].dtype == BOOL, "the condition is no bool")
                    bool(_known(plan, carried[0], state.carried[0]).words()[0])  # The guard that ends the loop.
                results = self._plan_body(plan, values, present)
                _write_back(plan, results, [*carried, *(x.at(0, now) for x in stacks)], externals)
            except OperandError as error:
                raise failure(self._node, error) from None
        return SegmentPlan((signature, len(series)), plan.finish([x.buffer for x in externals]), [], plan.sizes.leaks)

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


def _write_back(plan: Plan, results: list[Tensor], targets: Sequence[Tensor], externals: Sequence[Tensor]) -> None:
    given, pairs = {x.buffer for x in externals}, []
    for x, target in zip(results, targets, strict=True):
        require((x.dtype, x.shape) == (target.dtype, target.shape), "a result changes between iterations")
        if x is not target:  # A body may hand on its inputs in another order.
            pairs.append((target, copy(plan, x) if x.buffer in given else x))
    for target, x in pairs:
        assign(plan, target, expr(x))
