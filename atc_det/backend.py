"""ONNX's backend interface. Keywords are the compile options and `threads`; with no level named, it is 2."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from atc_det.compiler import compile
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.session import InferenceSession


class PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **keywords: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the order of the inputs, or one array. Keywords go to `InferenceSession.run`."""
        if not isinstance(inputs, Mapping):
            names = [value.name for value in self.session.get_inputs()]
            arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
            if len(arrays) > len(names):
                raise AtcError(Code.BAD_FEED, f"There are {len(arrays)} feeds. Pass one for each of {names}.")
            inputs = dict(zip(names, arrays, strict=False))
        outputs = base.namedtupledict("Outputs", [value.name for value in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs, **keywords))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise AtcError(Code.BAD_OPTION, f"There is no device {device!r}. Use 'CPU'.")
        threads = options.pop("threads", None)
        for tolerance in "rtol", "atol":  # ONNX's test runner passes its own settings on.
            options.pop(tolerance, None)
        if "deterministic" not in options:
            options["deterministic"] = int(options.setdefault("deterministic_level", 2) != 0)
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "model.onnx")
            source.write_bytes(model.SerializeToString())
            return PreparedModel(InferenceSession(compile(source, Path(folder, "model"), **options), threads))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=False))
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **options).run(feeds)


is_compatible, supports_device = Backend.is_compatible, Backend.supports_device
prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
