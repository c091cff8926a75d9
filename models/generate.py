"""Greedy generation with a KV cache: python -m models.generate smollm2 "Once upon a time" "The sea is"

At level 2 a prompt gets the same tokens alone and beside any others. `make models` exports smollm2 and distilgpt2.
"""

import sys
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import atc_det
from models.fetch import Feeds, padded, real_model

NEW_TOKENS = 40


class Decoder:
    """Feeds tokens to a language model, and keeps its cache. Padding goes on the left."""

    def __init__(self, session: Any, batch: int) -> None:
        self._session, self._mask = session, np.zeros((batch, 0), np.int64)
        caches = [value for value in session.get_inputs() if value.name.startswith("past_key_values")]
        self.cache: Feeds = {v.name: np.zeros((batch, v.shape[1], 0, v.shape[3]), np.float32) for v in caches}

    def feed(self, ids: NDArray[np.int64], mask: NDArray[np.int64] | None = None) -> NDArray[np.float32]:
        """Returns the logits of these tokens."""
        self._mask = np.hstack([self._mask, np.ones_like(ids) if mask is None else mask])
        positions = np.maximum(self._mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :]
        feeds = {"input_ids": ids, "attention_mask": self._mask, "position_ids": positions, **self.cache}
        logits, *present = self._session.run(None, feeds)
        self.cache = dict(zip(self.cache, present, strict=True))
        return np.asarray(logits)


def generate(session: Any, prompts: Sequence[Sequence[int]], count: int) -> list[list[int]]:
    decoder = Decoder(session, len(prompts))
    tokens = [decoder.feed(*padded(prompts, "left").values())[:, -1:].argmax(-1)]
    while len(tokens) < count:
        tokens.append(decoder.feed(tokens[-1]).argmax(-1))
    return list(np.hstack(tokens).tolist())


def main(name: str, *texts: str) -> None:
    model, _ = real_model(name)
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    with tempfile.TemporaryDirectory() as folder:
        session = atc_det.InferenceSession(
            atc_det.compile(model, f"{folder}/model", deterministic=1, deterministic_level=2)
        )
    continuations = generate(session, [tokenizer.encode(text).ids for text in texts], NEW_TOKENS)
    for text, tokens in zip(texts, continuations, strict=True):
        print(repr(text + tokenizer.decode(tokens)))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
