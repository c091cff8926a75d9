"""A batch's results as JSON, whose schema docs/batch.md gives, and as lines of text."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from atc_det import __version__
from atc_det.batch.jobs import Job, Outcome, Status

SCHEMA_VERSION = 1
DEFAULT_NAME = "batch-report.json"


@dataclass(frozen=True)
class Report:
    results: Sequence[tuple[Job, Outcome]]
    notices: Sequence[str]
    seconds: float

    @property
    def counts(self) -> dict[Status, int]:
        counted = Counter(outcome.status for _, outcome in self.results)
        return {status: counted[status] for status in Status}

    def as_json(self) -> str:
        document = {
            "schema": SCHEMA_VERSION,
            "producer": f"atc-det {__version__}",
            "seconds": round(self.seconds, 3),
            "counts": {"total": len(self.results)} | {str(status): count for status, count in self.counts.items()},
            "notices": self.notices,
            "jobs": [_entry(*result) for result in self.results],
        }
        return json.dumps(document, indent=2)

    def rows(self) -> Iterator[tuple[str, ...]]:
        yield "Status", "Level", "Seconds", "Model", "Output or error"
        for job, outcome in self.results:
            level = str(job.options.level) if job.options else "-"
            result = outcome.error.code if outcome.error else shown(job.output or Path())
            yield outcome.status.replace("_", " "), level, f"{outcome.seconds:.2f}", shown(job.model), result

    def warnings(self) -> Iterator[str]:
        """A notice that many models share is given once."""
        yield from self.notices
        models = defaultdict(list)
        for job, outcome in self.results:
            for notice in outcome.notices:
                models[notice].append(shown(job.model))
        for notice, (first, *others) in models.items():
            yield f"{first}{f' and {len(others)} more' if others else ''}: {notice}"

    def errors(self) -> Iterator[str]:
        for job, outcome in self.results:
            if outcome.error:
                yield f"{outcome.error.code}: {shown(job.model)}: {outcome.error.message}"

    def totals(self) -> str:
        counts = {status: count for status, count in self.counts.items() if count or status is not Status.NOT_RUN}
        return ", ".join(f"{count} {status}".replace("_", " ") for status, count in counts.items())


def shown(path: Path) -> str:
    """The path on one line, relative to the current folder if it is inside it."""
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return text.replace("\n", "\\n")


def _entry(job: Job, outcome: Outcome) -> dict[str, Any]:
    return {
        "model": str(job.model),
        "output": job.output and str(job.output),
        "status": outcome.status,
        "level": job.options and job.options.level,
        "options": job.options and job.options.recorded(),
        "source_sha256": outcome.source_sha256,
        "sha256": outcome.sha256,
        "bytes": outcome.size,
        "seconds": round(outcome.seconds, 3),
        "notices": outcome.notices,
        "error": outcome.error and {"code": outcome.error.code, "message": outcome.error.message},
    }
