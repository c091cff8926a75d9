"""One model with its resolved options, and the outcome of compiling it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from atc_det.options import Options
from atc_det.runtime.errors import AtcError


@dataclass(frozen=True)
class Job:
    """Has either `options`, whose paths are absolute, or the `error` that kept it from having them."""

    model: Path
    options: Options | None = None
    error: AtcError | None = None
    notices: tuple[str, ...] = ()

    @property
    def output(self) -> Path | None:
        return self.options.artifact_path if self.options else None


class Status(StrEnum):
    COMPILED = "compiled"
    UP_TO_DATE = "up_to_date"
    FAILED = "failed"
    NOT_RUN = "not_run"


@dataclass(frozen=True)
class Outcome:
    """`ending` is the artifact's last bytes, which hold its checksum."""

    status: Status
    error: AtcError | None = None
    notices: tuple[str, ...] = ()
    seconds: float = 0.0
    source_sha256: str | None = None
    sha256: str | None = None
    size: int | None = None
    ending: bytes = b""
