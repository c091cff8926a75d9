"""The checks that keep the feeds and change who runs them."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from atc_det.runtime.session import InferenceSession
from atc_det.verification import child_process
from atc_det.verification.subject import Subject
from atc_det.verification.targets import other_targets
from atc_det.verification.trial import NotTriedError, Trial

_REPEATS, _CALLERS, _THREAD_COUNTS = 2, 3, (1, 2, 3, 8)
_logger = logging.getLogger("atc_det")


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
        trace = partial(_fingerprints, subject, count)
        yield Trial(f"{own} and {count} threads", (base, base), results=results, trace_second=trace)


def _fingerprints(subject: Subject, count: int) -> dict[str, str]:
    return subject.tracer.fingerprints(subject.base, count)


def process(subject: Subject) -> Iterator[Trial]:
    job = child_process.Job(subject.path, subject.base, subject.session.threads, {})
    results = subject.expected, job.results()
    yield Trial("a new process", (subject.base, subject.base), results=results, trace_second=job.fingerprints)


def processor(subject: Subject) -> Iterator[Trial]:
    if subject.session.level == 0:
        raise NotTriedError("ONNX Runtime cannot be told to use another; take a receipt to another machine")
    if not (targets := other_targets()):
        raise NotTriedError("this processor can run no other target")
    run = subject.alone(0)  # One sample, since a target without FMA instructions is many times slower.
    expected = subject.results(run)
    for name, environment in targets.items():
        _logger.warning(
            "Running one sample on the target %s. The first time, its kernels take a while to compile.", name
        )
        job = child_process.Job(subject.path, run, subject.session.threads, environment)
        results = expected, job.results()
        yield Trial(f"the target {name}", (run, run), results=results, trace_second=job.fingerprints)
