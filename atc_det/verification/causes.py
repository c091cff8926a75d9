"""Traces a trial that failed back to the first node whose output differs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from atc_det.diagnostics.distances import Distance, fingerprint, measure
from atc_det.inspection.recipes import plain_name
from atc_det.runtime.ir.graph import Node
from atc_det.verification.alignment import Alignment, Layout
from atc_det.verification.reasons import rearranges, reason_for
from atc_det.verification.subject import Subject
from atc_det.verification.trial import Trial

_SIZED_BY_OTHER_INPUTS = "Expand", "Pad", "Reshape", "Resize", "Slice", "Tile"


@dataclass(frozen=True)
class Cause:
    """`node` is None where the trace did not show the difference. It is `exact` if it gave the run's own bytes."""

    node: str | None
    op_type: str | None
    output: str | None
    reason: str
    exact: bool


@dataclass(frozen=True)
class Failure:
    """`outputs` has the layouts in which each differs, and `fingerprints` are those of the first run's results."""

    trial: Trial
    alignment: Alignment | None
    outputs: dict[str, set[Layout] | None]
    fingerprints: dict[str, str]


@dataclass
class _Trace:
    # None where the values have not been measured.
    differing: dict[str, Distance | None]
    # Those of them with a size that the trial does not explain, or that are no tensors.
    irregular: set[str]
    fingerprints: dict[str, str]


def find_cause(subject: Subject, check: str, failure: Failure) -> Cause:
    alignment, level = failure.alignment, subject.session.level
    trace = _trace(subject, failure, alignment) if alignment else _trace_reruns(subject, failure.trial)
    is_exact = all(trace.fingerprints.get(name, own) == own for name, own in failure.fingerprints.items())
    chain = _chain(subject, trace, failure.outputs)
    if not chain and alignment and level == 0 and (bisected := _bisected(subject, check, failure, alignment)):
        return bisected
    if not chain:
        maker = "ONNX Runtime" if level == 0 else "the compiler"
        reason = (
            f"The difference vanishes when the nodes run one by one. So it comes from a kernel that {maker} "
            "makes of several nodes, or it comes only now and then."
        )
        return Cause(None, None, None, reason, is_exact)
    node, value = next((link for link in chain if not _is_doubtful(trace, *link)), chain[0])
    name, op_type = subject.tracer.source_of(node)
    reason = reason_for(node, check, level, trace.differing[value], value in trace.irregular)
    return Cause(name, op_type, value, reason, is_exact)


def _bisected(subject: Subject, check: str, failure: Failure, alignment: Alignment) -> Cause | None:
    from atc_det.verification.bisection import bisect

    def differ(a: Any, b: Any) -> bool:
        return _are_arrays(a, b) and alignment.is_certain(a, b) and not alignment.agree(a, b)

    made = (name for node in subject.tracer.nodes for name in node.outputs if name in failure.outputs)
    if (output := next(made, None)) is None:
        return None
    node, (a, b) = bisect(subject, failure.trial, output, differ)
    if not differ(a, b):
        return None
    reason = (
        "Run alone, no node differs. The model cut after this node does, so ONNX Runtime fuses it with nodes before "
        f"it. {reason_for(node, check, 0, measure(*alignment.closest(a, b)), False)}"
    )
    return Cause(*subject.tracer.source_of(node), node.outputs[0], reason, True)


def _is_doubtful(trace: _Trace, node: Node, value: str) -> bool:
    """Whether it may differ only because we cannot tell how it is laid out."""
    return value in trace.irregular and (trace.differing[value] is None or rearranges(node))


def _trace_reruns(subject: Subject, trial: Trial) -> _Trace:
    first = subject.tracer.fingerprints(trial.runs[0], subject.session.threads)
    again = trial.trace_second or (lambda: subject.tracer.fingerprints(trial.runs[1], subject.session.threads))
    second = again()
    return _Trace({name: None for name in first if first[name] != second[name]}, set(), first)


def _trace(subject: Subject, failure: Failure, alignment: Alignment) -> _Trace:
    tracer, threads, (first, second) = subject.tracer, subject.session.threads, failure.trial.runs
    if failure.trial.follow_first:
        values = tracer.walk([first], threads)
        second = failure.trial.follow_first({name: x for _, name, (x,) in values if name in subject.output_names})
    trace = _Trace({}, set(), {})
    for _, name, (a, b) in tracer.walk([first, second], threads):
        if name in failure.fingerprints:
            trace.fingerprints[name] = fingerprint(a)
        if name not in tracer.from_data:
            continue
        if not _are_arrays(a, b):
            trace.differing[name] = None
            trace.irregular.add(name)
        elif not alignment.agree(a, b, layouts := failure.outputs.get(name)):
            trace.differing[name] = measure(*alignment.closest(a, b, layouts))
            if not alignment.is_certain(a, b):
                trace.irregular.add(name)
        elif name in failure.outputs and not alignment.is_certain(a, b):  # Only its size differs.
            trace.differing[name] = measure(a, b)
    return trace


def _are_arrays(*values: Any) -> bool:
    return all(isinstance(value, np.ndarray) for value in values)


def _chain(subject: Subject, trace: _Trace, outputs: Collection[str]) -> list[tuple[Node, str]]:
    """The differences that lead to the outputs without a break, the earliest first. Others leave no trace there."""
    wanted, chain = set(outputs), []
    for node in reversed(subject.tracer.nodes):
        if found := [name for name in node.outputs if name in wanted and name in trace.differing]:
            chain.append((node, found[0]))
            is_carried = plain_name(node) in _SIZED_BY_OTHER_INPUTS and node.inputs[0] in trace.differing
            wanted.update(node.inputs[:1] if is_carried else node.reads)
    return chain[::-1]
