"""Runs a level-1 or level-2 graph, stage by stage."""

from collections.abc import Callable, Mapping
from typing import Any

from atc_det.runtime.errors import AtcError, Code, OperandError
from atc_det.runtime.execution.delegation import DelegateRunner
from atc_det.runtime.execution.segments import Arenas, SegmentRunner, as_value
from atc_det.runtime.execution.stages import Segment, cut
from atc_det.runtime.graph import Graph
from atc_det.runtime.planning.team import standard_float_mode


class Executor:
    def __init__(self, graph: Graph, threads: int) -> None:
        try:
            self._stages = cut(graph)
        except OperandError as error:
            raise AtcError(Code.NEWER_ARTIFACT, f"The artifact cannot run: {error}. Upgrade atc-det.") from None
        constants, arenas = {name: as_value(stored) for name, stored in graph.constants.items()}, Arenas()
        self._runners: list[Callable[[list[Any]], list[Any]]] = []
        for stage in self._stages:
            if isinstance(stage, Segment):
                self._runners.append(SegmentRunner(stage, constants, threads, arenas))
            else:
                # One thread and no rewriting, so that neither can change the order of its arithmetic.
                self._runners.append(DelegateRunner(stage, graph.constants, threads=1, optimise=False))
        self._last_reader = {name: index for index, stage in enumerate(self._stages) for name in stage.inputs}
        self._last_reader.update({value.name: len(self._stages) for value in graph.outputs})

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(feeds)
        with standard_float_mode():
            for index, (stage, runner) in enumerate(zip(self._stages, self._runners, strict=True)):
                values.update(zip(stage.outputs, runner([values[name] for name in stage.inputs]), strict=True))
                for name in stage.inputs:
                    if self._last_reader[name] == index:
                        del values[name]
        return values
