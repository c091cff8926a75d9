"""Runs a receipt again, and says what came out otherwise."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from atc_det.batching.data_set import stat_of
from atc_det.formats.digests import Digest
from atc_det.inputs.sources import Spec
from atc_det.receipts.receipt import Receipt, read_receipt, write_receipt
from atc_det.running.batched_run import Progress
from atc_det.running.run import Logistics, PathLike, Run
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.session import InferenceSession

__all__ = ["Difference", "Receipt", "differences", "read_receipt", "replay", "write_receipt"]

ABSENT = "absent"


@dataclass(frozen=True)
class Difference:
    """`what` is "artifact", "numerics", "inputs" or "outputs". For the last two, `name` says which."""

    what: str
    name: str | None
    recorded: str
    replayed: str

    def __str__(self) -> str:
        subject = self.what if self.name is None else f"{self.what.removesuffix('s')} {self.name!r}"
        return f"{subject}: recorded {self.recorded}, now {self.replayed}"


def replay(
    receipt: Receipt,
    artifact_path: PathLike,
    inputs: Spec = None,
    threads: int | None = None,
    progress: Progress = Logistics.progress,
) -> Receipt:
    """The receipt of the same run here, which writes nothing. Without `inputs` it reads those that were recorded.

    If the run fails on another artifact or other inputs, that is the finding, and the result has no outputs.
    """
    session = InferenceSession(artifact_path, threads)
    for source in () if inputs else receipt.sources:
        if stat_of(source.path) is None:
            raise AtcError(
                Code.CANNOT_READ, f"The receipt's input {str(source.path)!r} is not there. Name the data with --input."
            )
    spec, logistics = inputs or receipt.sources, Logistics(progress=progress)
    run = Run(session, Path(artifact_path), spec, receipt.settings, logistics, receipt.revision)
    try:
        return run.perform()
    except AtcError as error:
        is_other_run = session.sha256 != receipt.artifact or (run.inputs and run.inputs != receipt.inputs)
        if not is_other_run or error.code not in (Code.BAD_FEED, Code.NODE_FAILED, Code.BAD_OPTION):
            raise
        run.notice(f"The run cannot be repeated: {error}")
        return run.receipt({})


def differences(recorded: Receipt, replayed: Receipt) -> list[Difference]:
    found = []
    if recorded.artifact != replayed.artifact:
        found.append(Difference("artifact", None, *(f"{r.artifact} (level {r.level})" for r in (recorded, replayed))))
    if recorded.numerics != replayed.numerics:
        found.append(Difference("numerics", None, *(f"version {r.numerics}" for r in (recorded, replayed))))
    if replayed.inputs or replayed.outputs:  # Otherwise they could not be read for this artifact.
        found += _changed("inputs", recorded.inputs, replayed.inputs)
    return [*found, *_changed("outputs", recorded.outputs, replayed.outputs)]


def _changed(what: str, recorded: Mapping[str, Digest], replayed: Mapping[str, Digest]) -> Iterator[Difference]:
    for name in {**recorded, **replayed}:
        if recorded.get(name) != replayed.get(name):
            yield Difference(what, name, str(recorded.get(name, ABSENT)), str(replayed.get(name, ABSENT)))
