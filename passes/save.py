"""Writes a graph as an ONNX file."""

from pathlib import Path

import onnx_ir as ir

from atc_det.runtime.files import replacing

# Protocol buffers end at 2 GiB. Above this, the larger weights go to a file of their own.
_LARGEST_EMBEDDED = 1800 << 20
_SMALLEST_EXTERNAL = 1 << 10


def save(model: ir.Model, path: Path) -> None:
    """Leaves the model unchanged."""
    tensors = {v: v.const_value for graph in model.graphs() for v in graph.initializers.values() if v.const_value}
    try:
        if sum(tensor.nbytes for tensor in tensors.values()) > _LARGEST_EMBEDDED:
            _move_out(tensors, path.with_name(f"{path.name}.data"))
        with replacing(path) as file:
            file.write(ir.serde.serialize_model(model).SerializeToString())
    finally:
        for value, tensor in tensors.items():
            value.const_value = tensor


def _move_out(tensors: dict[ir.Value, ir.TensorProtocol], path: Path) -> None:
    with replacing(path) as file:
        for value, tensor in tensors.items():
            if tensor.nbytes >= _SMALLEST_EXTERNAL and tensor.dtype != ir.DataType.STRING:
                shape = ir.Shape(tensor.shape.numpy())
                value.const_value = ir.ExternalTensor(
                    path.name, file.tell(), tensor.nbytes, tensor.dtype, shape=shape, name=value.name or ""
                )
                file.write(tensor.tobytes())
