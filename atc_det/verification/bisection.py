"""Finds a level-0 difference that only ONNX Runtime's fused kernels show.

The model is cut after one node at a time, so that all before the cut is fused as it is in the whole model.
"""

from collections.abc import Callable
from typing import Any

from onnx_ir.passes import common

from atc_det.inspection.export import to_onnx
from atc_det.passes.inline import inline
from atc_det.passes.writing.baseline import emit_baseline
from atc_det.runtime.execution.baseline import Baseline
from atc_det.runtime.feeds import checked_feeds
from atc_det.runtime.ir.graph import Node
from atc_det.verification.subject import Subject
from atc_det.verification.trial import Trial


def bisect(subject: Subject, trial: Trial, output: str, differ: Callable[[Any, Any], bool]) -> tuple[Node, list[Any]]:
    """A node whose output differs while those before it were found to agree, and that output in each run."""
    tracer = subject.tracer
    producers = {name: node for node in tracer.nodes for name in node.outputs if name in tracer.data_dependent}

    def before(value: str) -> list[str]:
        needed = set(producers[value].reads)
        for name in reversed(producers):
            if name in needed:
                needed.update(producers[name].reads)
        return [name for name in producers if name and name in needed]

    culprit, values, cleared = output, _cut_after(subject, trial, output), set[str]()
    while suspects := [name for name in before(culprit) if name not in cleared]:
        middle = suspects[len(suspects) // 2]
        if differ(*(found := _cut_after(subject, trial, middle))):
            culprit, values = middle, found
        else:
            cleared.update((middle, *before(middle)))
    return producers[culprit], values


def _cut_after(subject: Subject, trial: Trial, name: str) -> list[Any]:
    model = to_onnx(subject.artifact)
    inline(model, 0)
    model.graph.outputs[:] = [value for node in model.graph for value in node.outputs if value.name == name]
    common.RemoveUnusedNodesPass()(model)
    engine = Baseline(emit_baseline(model), subject.session.threads, None)
    return [engine.run(checked_feeds(subject.artifact.graph, run.feeds), None)[name] for run in trial.runs]
