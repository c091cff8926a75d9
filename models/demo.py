"""Embeds one sentence alone and in a padded batch, at levels 0 and 2: python -m models.demo"""

import tempfile
from pathlib import Path

import numpy as np

import atc_det
from atc_det.formats.digests import digest_array

EXAMPLES = Path(__file__).parent / "examples"
ROW = 3


def main() -> None:
    batch = dict(np.load(EXAMPLES / "encoder.npz"))
    length = batch["attention_mask"][ROW].sum()
    alone = {name: array[ROW : ROW + 1, :length] for name, array in batch.items()}
    print(f"SHA-256 of one sample's embedding from {EXAMPLES.name}/encoder.onnx. The first run compiles kernels.")
    with tempfile.TemporaryDirectory() as folder:
        for level in 0, 2:
            options = {"deterministic": int(level > 0), "deterministic_level": level}
            session = atc_det.InferenceSession(
                atc_det.compile(EXAMPLES / "encoder.onnx", f"{folder}/{level}", **options)
            )
            single, batched = (
                digest_array(session.run(None, alone)[0][0]).sha256,
                digest_array(session.run(None, batch)[0][ROW]).sha256,
            )
            print(f"level {level}  alone            {single}")
            print(f"level {level}  in a batch of 8  {batched}  {'the same' if single == batched else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
