"""The checks that repeat the same feeds: in other calls, threads and processes, and for other processors."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from atc_det.diagnostics.loaded_model import Feeds
from atc_det.diagnostics.tracing import Run
from atc_det.logs import logger
from atc_det.runtime.session import InferenceSession
from atc_det.verification.child_process import run_in_child
from atc_det.verification.subject import Subject
from atc_det.verification.targets import other_targets
from atc_det.verification.trial import NotTriedError, Trial

_REPEATS, _CALLERS, _THREAD_COUNTS = 2, 3, (1, 2, 3, 8)


def repeats(subject: Subject) -> Iterator[Trial]:
    for repeat in range(_REPEATS):
        yield Trial(f"repeat {repeat + 1}", (subject.base, subject.base), results=(subject.expected, None))


def concurrent_calls(subject: Subject) -> Iterator[Trial]:
    with ThreadPoolExecutor(_CALLERS) as callers:
        found = list(callers.map(subject.results, [subject.base] * _CALLERS))
    for results in found:
        yield Trial(f"{_CALLERS} calls at once", (subject.base, subject.base), results=(subject.expected, results))


def threads(subject: Subject) -> Iterator[Trial]:
    own, base = subject.session.threads, subject.base
    for count in (count for count in _THREAD_COUNTS if count != own):
        results = subject.expected, subject.results(base, InferenceSession(subject.path, count))
        trace = partial(lambda threads: subject.tracer.fingerprints(base, threads), count)  # Builds no tracer yet.
        yield Trial(f"{own} and {count} threads", (base, base), results=results, trace_second=trace)


def process(subject: Subject) -> Iterator[Trial]:
    yield _in_child(subject, "a new process", subject.base, subject.expected, {})


def processor(subject: Subject) -> Iterator[Trial]:
    if subject.session.level == 0:
        raise NotTriedError("ONNX Runtime cannot be told to use another; take a receipt to another machine")
    if not (targets := other_targets()):
        raise NotTriedError("this processor can run no other target")
    run = subject.alone(0)  # One sample, since a target without FMA instructions is many times slower.
    expected = subject.results(run)
    for name, environment in targets.items():
        logger.warning(
            "Running one sample on the target %s. The first time, its kernels take a while to compile.", name
        )
        yield _in_child(subject, f"the target {name}", run, expected, environment)


def _in_child(subject: Subject, description: str, run: Run, expected: Feeds, environment: dict[str, str]) -> Trial:
    child = partial(run_in_child, subject.path, run, subject.session.threads, environment)
    results = expected, child(is_traced=False)
    return Trial(description, (run, run), results=results, trace_second=partial(child, is_traced=True))
