"""The real models, and what they are fed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.benchmark.engines import Engine
from models.fetch import Feeds


class Workload(NamedTuple):
    """`prepare` makes, from an engine and the model's sample feeds, a call that does `units` of the work."""

    model: str
    prepare: Callable[[Engine, Feeds], Callable[[], object]]
    units: int = 1


def _text(feeds: Feeds, batch: int, length: int) -> Feeds:
    ids = np.random.RandomState(0).randint(1000, 20000, (batch, length), np.int64)
    made = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    made["position_ids"] = ids * 0 + np.arange(length)
    return {name: made.get(name, array[:batch]) for name, array in feeds.items()}


def tokens(model: str, batch: int, length: int) -> Workload:
    def prepare(engine: Engine, feeds: Feeds) -> Callable[[], object]:
        text = _text(feeds, batch, length)
        return lambda: engine(text)

    return Workload(model, prepare)


def rows(model: str, batch: int) -> Workload:
    def prepare(engine: Engine, feeds: Feeds) -> Callable[[], object]:
        chosen = {name: array[np.arange(batch) % len(array)] for name, array in feeds.items()}
        return lambda: engine(chosen)

    return Workload(model, prepare)


def decoding(model: str, first: int, last: int) -> Workload:
    def prepare(engine: Engine, feeds: Feeds) -> Callable[[], object]:
        prompt, caches = _text(feeds, 1, first), [name for name in feeds if name.startswith("past")]
        filled = engine(prompt)[1:]

        def generate() -> None:
            present = filled
            for length in range(first, last):
                step = {"input_ids": np.full((1, 1), 1000), "attention_mask": np.ones((1, length + 1), np.int64)}
                present = engine(
                    step | {"position_ids": np.full((1, 1), length)} | dict(zip(caches, present, strict=True))
                )[1:]

        return generate

    return Workload(model, prepare, last - first)


WORKLOADS = {
    "minilm, 1x16 tokens": tokens("minilm", 1, 16),
    "minilm, 32x128": tokens("minilm", 32, 128),
    "resnet50, batch 1": rows("resnet50", 1),
    "resnet50, batch 8": rows("resnet50", 8),
    "vit, batch 1": rows("vit", 1),
    "whisper_tiny_encoder, batch 1": rows("whisper_tiny_encoder", 1),
    "minilm_int8, 8x128": tokens("minilm_int8", 8, 128),
    "smollm2, prefill of 128": tokens("smollm2", 1, 128),
    "smollm2, a token, cache 128 to 288": decoding("smollm2", 128, 288),
}
