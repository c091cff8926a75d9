"""Changes a receipt's JSON, recomputes its checksum, reads it and compares it with the first."""

import json
import random
from pathlib import Path

from atc_det.formats.digests import Digest
from atc_det.inputs.sources import Source
from atc_det.receipts import receipt
from atc_det.receipts.differences import differences
from tests.fuzz.mutations import Choices, change_document

SEEDS = [random.Random(number).randbytes(16) for number in range(100)]


def attempt(data: bytes, folder: Path) -> None:
    choices, path, digests = Choices(data), folder / "receipt.json", {"x": Digest("float32", (2, 3), "0" * 64)}
    settings = receipt.Settings(1, 2, (3, 4), 5, {"x": 0}, {"x": (2, 3)})
    first = receipt.Receipt("a", "0" * 64, 2, 1, settings, (Source(folder / "x.npy", "x"),), digests, digests)
    receipt.write_receipt(first, path)
    document = json.loads(path.read_text())
    del document["checksum"]
    for _ in range(1 + choices.below(3)):
        change_document(choices, document)
    path.write_text(json.dumps(document | {"checksum": receipt._checksum(document)}))
    differences(first, receipt.read_receipt(path))
