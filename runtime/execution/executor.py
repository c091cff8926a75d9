"""Runs a level-1 or level-2 graph, stage by stage."""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.execution import profile
from atc_det.runtime.execution.delegation import DelegateRunner
from atc_det.runtime.execution.eager import EagerPlan
from atc_det.runtime.execution.host_memory import Iterations, check_host_memory
from atc_det.runtime.execution.segment_runner import Arenas, SegmentRunner
from atc_det.runtime.execution.thread_pool import standard_float_mode
from atc_det.runtime.ir.element_types import ELEMENT_TYPES, dtype_name, from_runtime
from atc_det.runtime.ir.graph import RNG_STATE, Constant, Graph, Node
from atc_det.runtime.operators.dispatch import check_host_inputs, operator_of, run_on_host
from atc_det.runtime.segments.partition import Segment, cut
from atc_det.runtime.segments.planner import failure

_TENSORS = np.ndarray, np.generic


class Executor:
    def __init__(self, graph: Graph, threads: int) -> None:
        arenas = Arenas()
        self._main = _GraphRunner(graph, {}, threads, arenas)
        self._names = [value.name for value in graph.outputs]
        self._dtypes = [value.dtype for value in graph.outputs]
        self._copy = SegmentRunner(Segment((), ("x",), ("x",), frozenset()), {}, 1, arenas)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        with standard_float_mode():
            results = self._main.run(feeds)
            self._check_types(results)
            named = zip(self._names, results, strict=True)
            return {
                name: from_runtime(x) if name in self._main.materialised else self._materialise(x) for name, x in named
            }

    def _check_types(self, results: Sequence[Any]) -> None:
        """Reading an artifact cannot: types are worked out only by planning."""
        for name, dtype, x in zip(self._names, self._dtypes, results, strict=True):
            if dtype is not None and not (isinstance(x, _TENSORS) and x.dtype == dtype):
                problem = f"its output {name!r} is no tensor of {dtype_name(dtype)}, as it declares"
                raise AtcError(Code.BAD_ARTIFACT, f"The artifact is inconsistent: {problem}. Compile it again.")

    def _materialise(self, value: Any) -> Any:
        """What no segment made may be a feed or a weight, and may hold any NaN."""
        if isinstance(value, list):
            return [self._materialise(item) for item in value]
        if not isinstance(value, _TENSORS):
            return value
        return from_runtime(self._copy([np.asarray(value)])[0]) if value.dtype in ELEMENT_TYPES else value.copy()


class _GraphRunner:
    def __init__(self, graph: Graph, outer: Mapping[str, Constant], threads: int, arenas: Arenas) -> None:
        self.graph = graph
        self._constants = {**{name: outer[name] for name in graph.captures if name in outer}, **graph.constants}
        self._stages = cut(graph, self._constants)
        self._runners = [self._runner(stage, threads, arenas) for stage in self._stages]
        self.materialised = {name for stage in self._stages if isinstance(stage, Segment) for name in stage.outputs}
        self._last_reader = {name: index for index, stage in enumerate(self._stages) for name in stage.reads}
        self._last_reader.update({value.name: len(self._stages) for value in graph.outputs})

    def _runner(self, stage: Segment | Node, threads: int, arenas: Arenas) -> Callable[[list[Any]], list[Any]]:
        if isinstance(stage, Segment):
            return SegmentRunner(stage, self._constants, threads, arenas)
        if stage.delegate:  # One thread and no rewriting, so that neither can change the order of its arithmetic.
            return DelegateRunner(stage, self._constants, threads=1, optimise=False)
        graphs = stage.subgraphs.values()
        return _HostRunner(stage, [_GraphRunner(graph, self._constants, threads, arenas) for graph in graphs])

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        """`feeds` has the graph's inputs and what it captures."""
        values = dict(feeds)
        visible = ChainMap(values, self._constants)
        for index, (stage, runner) in enumerate(zip(self._stages, self._runners, strict=True)):
            start = time.perf_counter()
            values.update(zip(stage.outputs, runner([visible[name] for name in stage.reads]), strict=True))
            if isinstance(stage, Node) and not stage.subgraphs:
                profile.record(stage, time.perf_counter() - start)
            for name in stage.reads:
                if self._last_reader[name] == index:
                    values.pop(name, None)
        return [visible[value.name] for value in self.graph.outputs]


class _HostRunner:
    def __init__(self, node: Node, bodies: Sequence[_GraphRunner]) -> None:
        self._node, self._bodies = node, {id(body.graph): body for body in bodies}
        self._operator = operator_of(node)[0]

    def __call__(self, read: Sequence[Any]) -> list[Any]:
        scope = dict(zip(self._node.reads, read, strict=True))
        inputs = [scope.get(name) for name in self._node.inputs]
        iterations = Iterations(self._node) if self._operator.name in ("Loop", "Scan", "BatchedScan") else None
        try:
            check_host_inputs(self._operator, inputs)
            check_host_memory(self._operator.name, inputs)
            return run_on_host(_Host(self._bodies, scope, iterations), self._node, inputs)
        except OperandError as error:
            raise failure(self._node, error) from None


@dataclass(frozen=True)
class _Host:
    bodies: Mapping[int, _GraphRunner]
    scope: Mapping[str, Any]
    iterations: Iterations | None

    def eager_plan(self) -> EagerPlan:
        return EagerPlan()

    def run(self, graph: Graph, inputs: Sequence[Any], iteration: int | None = None) -> list[Any]:
        feeds = {name: self.scope[name] for name in graph.captures}
        if iteration is not None and RNG_STATE in feeds:
            feeds[RNG_STATE] = np.append(feeds[RNG_STATE], np.uint64(iteration))
        feeds.update(zip((value.name for value in graph.inputs), inputs, strict=True))
        results = self.bodies[id(graph)].run(feeds)
        if self.iterations:
            self.iterations.add(inputs, results)
        return results
