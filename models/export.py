"""Exports the real models that are published as PyTorch weights: python -m models.export [NAME ...]

`make models` runs it in an environment of its own, since it needs torch. Both of torch's exporters and several
opsets are used on purpose, because each spells attention and norms in its own way.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly
from skimage import color, data, transform

from models.fetch import PHONEMES, PIPER, PUBLISHED, SENTENCES, Builder, Feeds, build, phonemes, tokenise

Axes: TypeAlias = dict[str, dict[int, str]]

BATCH, TOKENS = {0: "batch"}, {0: "batch", 1: "seq"}
PHOTOGRAPHS = "astronaut", "camera", "chelsea", "coffee", "coins", "hubble_deep_field", "moon", "rocket"


class Call(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.network, *inputs)


def export(folder: Path, module: Call, feeds: Feeds, inputs: Axes, outputs: Axes, dynamo: bool, opset: int) -> None:
    open_axes: dict[str, Any] = {"dynamic_axes": inputs | outputs}
    if dynamo:
        open_axes = {"dynamic_shapes": (tuple(inputs[name] for name in feeds),), "external_data": False}
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(map(torch.from_numpy, feeds.values())),
            str(folder / "model.onnx"),
            input_names=list(feeds),
            output_names=list(outputs),
            dynamo=dynamo,
            opset_version=opset,
            **open_axes,
        )


def pooled_minilm(folder: Path, opset: int) -> Feeds:
    def embed(network: Any, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        hidden = network(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).expand(hidden.size()).float()
        return torch.nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=1)

    repository = "sentence-transformers/all-MiniLM-L6-v2"
    feeds, module = (
        tokenise(folder, repository, SENTENCES),
        Call(transformers.AutoModel.from_pretrained(repository), embed),
    )
    export(folder, module, feeds, dict.fromkeys(feeds, TOKENS), {"sentence_embedding": BATCH}, True, opset)
    return feeds


def classifier(folder: Path, repository: str, mean: Any, spread: Any, dynamo: bool, opset: int) -> Feeds:
    images = [transform.resize(getattr(data, name)(), (224, 224)) for name in PHOTOGRAPHS]
    pixels = (np.stack([color.gray2rgb(image) if image.ndim == 2 else image for image in images]) - mean) / spread
    feeds = {"pixel_values": np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)}
    network = transformers.AutoModelForImageClassification.from_pretrained(repository)
    module = Call(network, lambda network, x: network(x).logits)
    export(folder, module, feeds, {"pixel_values": BATCH}, {"logits": BATCH}, dynamo, opset)
    return feeds


def language_model(folder: Path, repository: str, attention: str, dynamo: bool, opset: int) -> Feeds:
    network = transformers.AutoModelForCausalLM.from_pretrained(
        repository, dtype=torch.float32, attn_implementation=attention
    )
    config = network.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    caches = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    tokens = tokenise(folder, repository, SENTENCES[:4], side="left")
    positions = np.maximum(tokens["attention_mask"].cumsum(1) - 1, 0)

    def step(network: Any, ids: torch.Tensor, mask: torch.Tensor, places: torch.Tensor, *past: torch.Tensor) -> Any:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = network(input_ids=ids, attention_mask=mask, position_ids=places, past_key_values=cache, use_cache=True)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def feeds_after(past: int) -> Feeds:
        shape = len(positions), heads, past, config.hidden_size // config.num_attention_heads
        new = {"input_ids": tokens["input_ids"][:, past:].copy(), "position_ids": positions[:, past:].copy()}
        return tokens | new | {f"past_key_values.{name}": np.zeros(shape, np.float32) for name in caches}

    inputs = {"input_ids": TOKENS, "attention_mask": {0: "batch", 1: "total"}, "position_ids": TOKENS}
    inputs |= {f"past_key_values.{name}": {0: "batch", 2: "past"} for name in caches}
    outputs = {"logits": TOKENS} | {f"present.{name}": {0: "batch", 2: "total"} for name in caches}
    # Traced with several old and several new tokens, so that the exporter fixes neither length.
    export(folder, Call(network, step), feeds_after(5), inputs, outputs, dynamo, opset)
    return feeds_after(0)


def whisper_encoder(folder: Path) -> Feeds:
    repository, voice = "openai/whisper-tiny", onnxruntime.InferenceSession(hf_hub_download(*PIPER))
    # The speech is piper's, with no noise, taken from 22,050 Hz to 16,000.
    speech = [resample_poly(voice.run(None, phonemes([text], [0, 1, 0]))[0].ravel(), 320, 441) for text in PHONEMES]
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(repository)
    features = extractor(speech, sampling_rate=16000, return_tensors="np")["input_features"]
    feeds = {"input_features": np.ascontiguousarray(features, np.float32)}
    encoder = transformers.WhisperModel.from_pretrained(repository).encoder
    module = Call(encoder, lambda network, x: network(x).last_hidden_state)
    export(folder, module, feeds, {"input_features": BATCH}, {"last_hidden_state": BATCH}, False, 14)
    return feeds


_IMAGENET = {"mean": (0.485, 0.456, 0.406), "spread": (0.229, 0.224, 0.225)}
ALL: dict[str, Builder] = PUBLISHED | {
    "minilm_pooled": partial(pooled_minilm, opset=20),
    "minilm_pooled_op23": partial(pooled_minilm, opset=23),
    "resnet50": partial(classifier, repository="microsoft/resnet-50", **_IMAGENET, dynamo=True, opset=18),
    "vit": partial(classifier, repository="google/vit-base-patch16-224", mean=0.5, spread=0.5, dynamo=False, opset=17),
    "distilgpt2": partial(
        language_model, repository="distilbert/distilgpt2", attention="eager", dynamo=False, opset=17
    ),
    "smollm2": partial(
        language_model, repository="HuggingFaceTB/SmolLM2-135M-Instruct", attention="sdpa", dynamo=True, opset=18
    ),
    "whisper_tiny_encoder": whisper_encoder,
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or ALL:
        print(build(wanted, ALL), flush=True)
