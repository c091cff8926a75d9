"""Changes an artifact's JSON or its ZIP records, recomputes the checksum, then loads, describes and runs it."""

from pathlib import Path

from atc_det.inspection.report import describe
from atc_det.runtime import artifact
from tests.fuzz.artifacts import PIECES, run_watched
from tests.fuzz.artifacts import SEEDS as SEEDS
from tests.fuzz.mutations import Choices, change_document
from tests.runtime.artifact.tampering import Parts, resealed

_DIRECTORY_BYTES = 220


def attempt(data: bytes, folder: Path) -> None:
    choices, path = Choices(data), folder / "x.om"
    piece, feeds = choices.pick(PIECES)
    artifact.write(piece, path)
    if choices.below(8):
        parts = Parts.of(path)
        for _ in range(1 + choices.below(2)):
            change_document(choices, parts.graph if choices.below(8) else parts.manifest)
        parts.save(path := folder / "changed.om")
    else:
        contents = bytearray(path.read_bytes())
        for _ in range(1 + choices.below(4)):
            contents[choices.below(_DIRECTORY_BYTES + 40) - _DIRECTORY_BYTES] = choices.below(256)
        (path := folder / "changed.om").write_bytes(resealed(contents))
    try:
        describe(artifact.read(path))
        run_watched(path, feeds)
    finally:
        path.unlink()  # It may still be mapped, so the next one must not be written into it.
