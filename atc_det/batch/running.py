"""Hands jobs to workers, and collects their outcomes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from atc_det.batch.building import build
from atc_det.batch.jobs import Job, Outcome, Status
from atc_det.failures import coded
from atc_det.runtime.errors import AtcError, Code
from atc_det.workers import Workers


def run_jobs(jobs: Sequence[Job], workers: Workers, force: bool) -> Iterator[tuple[int, Outcome]]:
    """Yields each job's index and outcome, in order of completion."""

    def attempt(indices: list[int]) -> Iterator[tuple[int, Outcome]]:
        for place, result in workers.map(build, ((jobs[index].options, force) for index in indices)):
            yield indices[place], _outcome(jobs[indices[place]], result)

    yield from ((index, Outcome(Status.FAILED, job.error)) for index, job in enumerate(jobs) if job.error)
    out_of_memory = []
    for index, outcome in attempt([index for index, job in enumerate(jobs) if job.options]):
        if workers.count > 1 and outcome.error and outcome.error.code == Code.OUT_OF_MEMORY:
            out_of_memory.append(index)
        else:
            yield index, outcome
    for index in out_of_memory:
        yield from attempt([index])


def _outcome(job: Job, result: Outcome | Exception) -> Outcome:
    if isinstance(result, Exception):
        return Outcome(Status.FAILED, coded(result, "compiling this model alone"), job.notices)
    if not result.error and job.output and not _is_on_this_disk(job.output, result.ending):
        problem = f"The worker wrote {str(job.output)!r}, but not on this disk. Choose an --output that workers share."
        result = Outcome(Status.FAILED, AtcError(Code.CANNOT_WRITE, problem), result.notices, result.seconds)
    return replace(result, notices=job.notices + result.notices)


def _is_on_this_disk(path: Path, ending: bytes) -> bool:
    """A worker on another machine may have written to a folder of its own that has the same name."""
    with suppress(OSError):
        os.scandir(path.parent).close()  # Opening the folder refreshes a network file system's cache.
        with path.open("rb") as file:
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending
    return False
