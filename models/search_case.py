"""An int8 embedding search whose results change with batching: python -m models.search_case [FOLDER]

It leaves the two artifacts and a batch of sentences in the folder, for `verify`. docs/search-case.md walks through it.
"""

import hashlib
import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import atc_det
from models.fetch import Feeds, padded, real_model

THINGS = "parcel", "invoice", "refund", "password", "order", "voucher", "replacement", "receipt", "booking", "warranty"
COMPLAINTS = (
    "My {} has not arrived{}.",
    "I cannot find my {}{}.",
    "Nobody has told me anything about the {}{}.",
    "Please send the {} again{}.",
    "There is a mistake in the {} that you sent me{}.",
    "Why was my {} cancelled{}?",
)
ENDINGS = "", " this week", " since I moved house", ", although I wrote to you twice", " after the last update"
SENTENCES = [text.format(thing, end) for end, text, thing in itertools.product(ENDINGS, COMPLAINTS, THINGS)]
BATCH_SIZES = 1, 8, 32


def feeds_of(rows: list[list[int]]) -> Feeds:
    feeds = padded(rows, "right")
    return feeds | {"token_type_ids": np.zeros_like(feeds["input_ids"])}


def embed(session: Any, rows: list[list[int]], batch_size: int) -> NDArray[np.float64]:
    """Each sentence is pooled by itself, so that only the model can bring in its batch."""
    means = []
    for start in range(0, len(rows), batch_size):
        (states,) = session.run(None, feeds_of(batch := rows[start : start + batch_size]))
        means += [own[: len(row)].sum(0, dtype=np.float64) / len(row) for own, row in zip(states, batch, strict=True)]
    return np.array(means)


def nearest(vectors: NDArray[np.float64]) -> NDArray[np.intp]:
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return (units @ units.T - 2 * np.eye(len(units))).argmax(1)


def main(folder: str = "out") -> None:
    model, _ = real_model("minilm_int8")
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    rows = [tokenizer.encode(sentence).ids for sentence in SENTENCES]
    for level in 0, 2:
        options = {"deterministic": int(level > 0), "deterministic_level": level}
        session = atc_det.InferenceSession(atc_det.compile(model, Path(folder, f"search{level}"), **options))
        indexes = {size: embed(session, rows, size) for size in BATCH_SIZES}
        alone = nearest(indexes[1])
        for size, vectors in indexes.items():
            changed = np.flatnonzero((found := nearest(vectors)) != alone)
            digest = hashlib.sha256(vectors.tobytes()).hexdigest()[:12]
            print(
                f"level {level}, batches of {size:2}: index {digest}, {len(changed)} of {len(rows)} best matches change"
            )
        for query in changed[:1]:
            print(f"  query:   {SENTENCES[query]}")
            print(f"  alone:   {SENTENCES[alone[query]]}")
            print(f"  batched: {SENTENCES[found[query]]}")
    np.savez(Path(folder, "sentences.npz"), allow_pickle=False, **feeds_of(rows[::43]))


if __name__ == "__main__":
    main(*sys.argv[1:2])
