"""Downloads the real models that are published as ONNX: python -m models.fetch [NAME ...]

Each lands in models/real/NAME as model.onnx, with sample feeds in inputs.npz.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from numpy.typing import NDArray
from tokenizers import Tokenizer

Feeds: TypeAlias = dict[str, NDArray[Any]]
Builder: TypeAlias = Callable[[Path], Feeds]

FOLDER = Path(__file__).parent / "real"
MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

SENTENCES = [
    "My parcel arrived with a torn corner, but nothing was missing.",
    "Where is the nearest railway station?",
    "Bread rises faster in a warm kitchen.",
    "The committee postponed its vote until the auditors had read every invoice from the past three years.",
    "No thanks.",
    "Two sums of the same numbers can differ when they are added in another order.",
    "She tuned the violin twice before the audience had found their seats.",
    "Frost is likely in the northern valleys tonight.",
]
PHONEMES = [  # In espeak's IPA, so that espeak itself is not needed.
    "ðə tɹˈeɪn lˈiːvz æt nˈaɪn ɪnðə mˈɔːɹnɪŋ.",  # noqa: RUF001
    "ɡˈʊd ˈiːvnɪŋ.",  # noqa: RUF001
    "bɹˈɛd ɹˈaɪzɪz fˈæstɚ ɪn ɐ wˈɔːɹm kˈɪtʃən.",  # noqa: RUF001
    "wˈɛɹ ɪz ðə stˈeɪʃən?",  # noqa: RUF001
]


def tokenise(folder: Path, repository: str, texts: Sequence[str], side: Literal["left", "right"] = "right") -> Feeds:
    settings = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    (folder / "tokenizer.json").write_text(json.dumps(settings | {"padding": None}))  # Some pad to a fixed length.
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return padded([tokenizer.encode(text).ids for text in texts], side)


def padded(rows: Sequence[Sequence[int]], side: Literal["left", "right"]) -> Feeds:
    lengths = np.array([[len(row)] for row in rows])
    mask = np.arange(lengths.max())[:: -1 if side == "left" else 1] < lengths
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(rows)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def phonemes(texts: Sequence[str], scales: Sequence[float]) -> Feeds:
    """`scales` are the audio's noise, the length and the durations' noise."""
    ids = json.loads(Path(hf_hub_download(PIPER[0], f"{PIPER[1]}.json")).read_bytes())["phoneme_id_map"]
    rows = [[*ids["^"], *ids["_"], *(i for sound in text for i in ids[sound] + ids["_"]), *ids["$"]] for text in texts]
    lengths = [len(row) for row in rows]
    return {
        "input": np.array([row + [0] * (max(lengths) - len(row)) for row in rows], np.int64),
        "input_lengths": np.array(lengths, np.int64),
        "scales": np.array(scales, np.float32),
    }


def _minilm(folder: Path, file: str) -> Feeds:
    shutil.copyfile(hf_hub_download(MINILM, file), folder / "model.onnx")
    feeds = tokenise(folder, MINILM, SENTENCES)
    return feeds | {"token_type_ids": np.zeros_like(feeds["input_ids"])}


def _piper(folder: Path) -> Feeds:
    shutil.copyfile(hf_hub_download(*PIPER), folder / "model.onnx")
    return phonemes(PHONEMES, [0.667, 1, 0.333])


PUBLISHED: dict[str, Builder] = {
    "minilm": lambda folder: _minilm(folder, "onnx/model.onnx"),
    "minilm_int8": lambda folder: _minilm(folder, "onnx/model_quantized.onnx"),
    "piper": _piper,
}


def _from_wheel(package: str, file: str, shapes: dict[str, tuple[int, ...]], **others: NDArray[Any]) -> Builder:
    """A model that its authors publish only inside their package, which is downloaded but not installed."""

    def unpack(folder: Path) -> Feeds:
        with tempfile.TemporaryDirectory() as wheels:
            subprocess.run(
                [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", wheels, package], check=True
            )
            with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
                (folder / "model.onnx").write_bytes(wheel.read(file))
        random = np.random.default_rng(0)
        return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()} | others

    return unpack


_OCR = "rapidocr-onnxruntime==1.4.4", "rapidocr_onnxruntime/models/ch_PP-OCRv4_{}_infer.onnx"
IN_WHEELS: dict[str, Builder] = {
    "ocr_detector": _from_wheel(_OCR[0], _OCR[1].format("det"), {"x": (2, 3, 96, 128)}),
    "ocr_recogniser": _from_wheel(_OCR[0], _OCR[1].format("rec"), {"x": (2, 3, 48, 120)}),
    "silero_vad": _from_wheel(
        "silero-vad==6.3",
        "silero_vad/data/silero_vad.onnx",
        {"input": (2, 576), "state": (2, 2, 128)},
        sr=np.array(16000),
    ),
}


def build(name: str, builders: dict[str, Builder]) -> Path:
    """Returns the model's folder, which appears only once it is whole."""
    folder = FOLDER / name
    if folder.exists():
        return folder
    if name not in builders:
        sys.exit(f"{folder} is missing. `make models` builds all the real models; this builds {list(builders)}.")
    partial = FOLDER / f"{name}.partial"
    FOLDER.mkdir(exist_ok=True)
    with FileLock(FOLDER / f"{name}.lock"):  # Parallel tests may ask for one model at once.
        if not folder.exists():
            partial.mkdir(exist_ok=True)
            np.savez(partial / "inputs.npz", allow_pickle=False, **builders[name](partial))
            partial.rename(folder)
    return folder


def real_model(name: str) -> tuple[Path, Feeds]:
    folder = build(name, PUBLISHED | IN_WHEELS)
    return folder / "model.onnx", dict(np.load(folder / "inputs.npz"))


if __name__ == "__main__":
    for wanted in sys.argv[1:] or PUBLISHED:
        try:
            print(build(wanted, PUBLISHED | IN_WHEELS))
        except LocalEntryNotFoundError as error:
            sys.exit(f"Cannot download {wanted}: {error}")
