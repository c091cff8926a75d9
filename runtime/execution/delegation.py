"""Runs a delegated node, or a whole level-0 model, on ONNX Runtime."""

import secrets
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.graph import Constant, Delegate, Node

_FATAL_ONLY = 4  # Errors reach us as exceptions; its log would print them a second time.
_seeding = threading.Lock()


class RefusedError(Exception):
    """ONNX Runtime cannot load the model."""


def open_session(delegate: Delegate, constants: Mapping[str, Constant], threads: int, optimise: bool) -> Any:
    return open_file(delegate.model, threads, optimise, {name: constants[name] for name in delegate.weights})


def open_file(
    model: bytes | Path, threads: int, optimise: bool = True, weights: Mapping[str, Any] | None = None
) -> Any:
    import onnxruntime  # Only models that need it pay for the import.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in (weights or {}).values()]
    if weights:
        options.add_external_initializers(list(weights), values)
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions share no base class.
        raise RefusedError(brief(error)) from error


def brief(error: Exception) -> str:
    text = " ".join(str(error).removeprefix("[ONNXRuntimeError] : ").split()).rstrip(".")
    return text if len(text) <= 400 else f"{text[:100]} ... {text[-295:]}"


class DelegateRunner:
    def __init__(
        self, node: Node, constants: Mapping[str, Constant], threads: int, optimise: bool, seed: int | None = None
    ) -> None:
        assert node.delegate is not None
        self._node = node
        try:
            with _seeding:  # Random operators read a process-wide seed when their session opens.
                if node.delegate.is_random:
                    import onnxruntime

                    onnxruntime.set_seed(secrets.randbits(31) if seed is None else int(seed) % 2**63)
                self._session = open_session(node.delegate, constants, threads, optimise)
        except RefusedError as error:
            raise AtcError(
                Code.BAD_ENVIRONMENT, f"The installed ONNX Runtime cannot load the {self._node}: {error}. Upgrade it."
            ) from error

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        feeds = {name: value for name, value in zip(self._node.reads, inputs, strict=True) if value is not None}
        try:
            return list(self._session.run(list(self._node.outputs), feeds))
        except Exception as error:
            raise AtcError(
                Code.NODE_FAILED,
                f"The {self._node} failed in ONNX Runtime: {brief(error)}. Check the shapes and values of the feeds.",
            ) from error
