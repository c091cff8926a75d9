"""Compares two receipts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from atc_det.formats.digests import Digest
from atc_det.receipts.receipt import Receipt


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
            yield Difference(what, name, str(recorded.get(name, "absent")), str(replayed.get(name, "absent")))
