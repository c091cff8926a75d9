"""Runs a level-1 or level-2 graph, stage by stage."""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.execution import profile
from atc_det.runtime.execution.delegation import DelegateRunner
from atc_det.runtime.execution.eager import EagerPlan
from atc_det.runtime.execution.host_memory import check_host_memory
from atc_det.runtime.execution.loops import LoopRunner
from atc_det.runtime.execution.segment_runner import Arenas, SegmentRunner
from atc_det.runtime.execution.thread_pool import standard_float_mode
from atc_det.runtime.ir.element_types import ELEMENT_TYPES, dtype_name, from_runtime
from atc_det.runtime.ir.graph import RNG_STATE, Constant, Graph, Node
from atc_det.runtime.operators.dispatch import check_host_inputs, operator_of, run_on_host
from atc_det.runtime.planning.tensor import Array
from atc_det.runtime.segments.loop_tracing import LoopTracer
from atc_det.runtime.segments.partition import Segment, cut
from atc_det.runtime.segments.tracing import Labels, Tracer, failure

_TENSORS = np.ndarray, np.generic


class Executor:
    def __init__(self, graph: Graph, threads: int) -> None:
        arenas = Arenas()
        self._main = _GraphRunner(graph, {}, {}, threads, arenas)
        self._outputs = [(value.name, value.dtype, value.name in self._main.materialised) for value in graph.outputs]
        self._copy = SegmentRunner(Tracer(Segment((), ("x",), ("x",)), 1, EagerPlan, {}), arenas)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        results = {}
        for (name, dtype, is_materialised), x in zip(self._outputs, self._main.run(feeds), strict=True):
            # Reading an artifact cannot check this: types are worked out only by planning.
            if dtype is not None and not (isinstance(x, _TENSORS) and x.dtype == dtype):
                problem = f"its output {name!r} is no tensor of {dtype_name(dtype)}, as it declares"
                raise AtcError(Code.BAD_ARTIFACT, f"The artifact is inconsistent: {problem}. Compile it again.")
            results[name] = from_runtime(x) if is_materialised else self._materialise(x)
        return results

    def _materialise(self, value: Any) -> Any:
        """What no segment made may be a feed or a weight, and may hold any NaN."""
        if isinstance(value, list):
            return [self._materialise(item) for item in value]
        if not isinstance(value, _TENSORS):
            return value
        return from_runtime(self._copy([np.asarray(value)])[0]) if value.dtype in ELEMENT_TYPES else value.copy()


class _GraphRunner:
    def __init__(
        self, graph: Graph, outer: Mapping[str, Constant], labels: Labels, threads: int, arenas: Arenas
    ) -> None:
        self.graph, self._threads, self._arenas = graph, threads, arenas
        self._labels: Labels = ChainMap({value.name: value.shape or () for value in graph.inputs}, labels)
        self._constants = {**{name: outer[name] for name in graph.captures if name in outer}, **graph.constants}
        stages = cut(graph, self._constants)
        self.materialised = {name for stage in stages if isinstance(stage, Segment) for name in stage.outputs}
        last_reader: dict[str, object] = {name: stage for stage in stages for name in stage.reads}
        last_reader.update((value.name, None) for value in graph.outputs)
        self._stages = [(s, self._runner(s), [name for name in s.reads if last_reader[name] is s]) for s in stages]
        visible = {*last_reader} & self._constants.keys()
        self._initial = {name: self._constants[name] for name in visible}

    def _runner(self, stage: Segment | Node) -> Callable[[list[Any]], list[Any]]:
        if isinstance(stage, Segment):
            return SegmentRunner(Tracer(stage, self._threads, EagerPlan, self._labels), self._arenas)
        if stage.delegate:  # One thread and no rewriting, so that neither can change the order of its arithmetic.
            return standard_float_mode()(DelegateRunner(stage, self._constants, threads=1, optimise=False))
        inner = partial(_GraphRunner, outer=self._constants, labels=self._labels, threads=self._threads)
        return _HostRunner(stage, [inner(graph, arenas=self._arenas) for graph in stage.subgraphs.values()])

    def loop_runner(self, node: Node) -> LoopRunner:
        """For the node whose body this is. A body that draws random numbers needs a new RNG state at each iteration."""
        tracers = [runner.tracer for _, runner, _ in self._stages if isinstance(runner, SegmentRunner)]
        is_traceable = 0 < len(tracers) == len(self._stages) and RNG_STATE not in self.graph.captures
        tracer = LoopTracer(node, self.graph, self._constants, tracers, self._labels) if is_traceable else None
        return LoopRunner([value.name for value in self.graph.outputs], tracer, self._arenas)

    def run(self, feeds: Mapping[str, Any], noted: dict[str, Any] | None = None) -> list[Any]:
        """`feeds` has the graph's inputs and what it captures. `noted` gets every value that a stage reads."""
        values, is_profiled = {**self._initial, **feeds}, profile.is_recording()
        for stage, runner, dying in self._stages:
            start, inputs = time.perf_counter(), [values[name] for name in stage.reads]
            if noted is not None:
                noted.update(zip(stage.reads, inputs, strict=True))
            values.update(zip(stage.outputs, runner(inputs), strict=True))
            if is_profiled and isinstance(stage, Node) and not stage.subgraphs:
                profile.record(stage, time.perf_counter() - start)
            for name in dying:
                del values[name]
        return [values[value.name] for value in self.graph.outputs]


class _HostRunner:
    def __init__(self, node: Node, bodies: Sequence[_GraphRunner]) -> None:
        self._node, self._operator = node, operator_of(node)[0]
        self._bodies = {id(body.graph): (body, body.loop_runner(node)) for body in bodies}

    def __call__(self, read: Sequence[Any]) -> list[Any]:
        scope = dict(zip(self._node.reads, read, strict=True))
        inputs = [scope.get(name) for name in self._node.inputs]
        try:
            check_host_inputs(self._operator, inputs)
            check_host_memory(self._operator.name, inputs)
            with standard_float_mode():
                return run_on_host(_Host(self._bodies, scope), self._node, inputs)
        except OperandError as error:
            raise failure(self._node, error) from None


@dataclass(frozen=True)
class _Host:
    bodies: Mapping[int, tuple[_GraphRunner, LoopRunner]]
    scope: Mapping[str, Any]

    def eager_plan(self) -> EagerPlan:
        return EagerPlan()

    def run(
        self, graph: Graph, inputs: Sequence[Any], iteration: int | None = None, noted: dict[str, Any] | None = None
    ) -> list[Any]:
        feeds = {name: self.scope[name] for name in graph.captures}
        if iteration is not None and RNG_STATE in feeds:
            feeds[RNG_STATE] = np.append(feeds[RNG_STATE], np.uint64(iteration))
        feeds.update(zip((value.name for value in graph.inputs), inputs, strict=True))
        return self.bodies[id(graph)][0].run(feeds, noted)

    def repeat(
        self, body: Graph, carried: list[Any], series: Sequence[Array], count: int | None
    ) -> tuple[list[Any], list[Array]]:
        return self.bodies[id(body)][1].repeat(partial(self.run, body), self.scope, carried, series, count)
