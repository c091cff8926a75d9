"""Reads an ONNX file and its external data."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.files import reading

_OTHER_FILES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Fetch it with: git lfs pull",
    b"<": "is a web page, not a model. Download the raw file",
    b"PK\3\4": "is a ZIP archive, such as a compiled .om or a PyTorch checkpoint. Pass an ONNX model",
    b"IMOD": "is an offline model for Ascend hardware. Pass the ONNX model that it was made from",
}


class Source(NamedTuple):
    """`sha256` covers the model's file, then its external data files in the order of their names."""

    model: ir.Model
    sha256: str


def load(path: Path) -> Source:
    with reading(path, "model") as file:
        contents = file.read()
    digest, model = hashlib.sha256(contents), _parse(contents, path)
    del contents
    data_files: dict[str, Path] = {}
    _replace_external_tensors(model, lambda tensor: _mapped(tensor, path, data_files))
    for _, data_file in sorted(data_files.items()):
        with reading(data_file, "external data") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    return Source(model, digest.hexdigest())


def _parse(contents: bytes, path: Path) -> ir.Model:
    try:
        proto = onnx.ModelProto.FromString(contents)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.output:
        known = (text for start, text in _OTHER_FILES.items() if contents[:256].lstrip().startswith(start))
        other = "is not an ONNX model, or is cut short" if contents else "is empty"
        raise AtcError(Code.NOT_ONNX, f"{str(path)!r} {next(known, f'{other}. Export or download it again')}.")
    if proto.graph.sparse_initializer:
        raise AtcError(Code.UNSUPPORTED, "The model has sparse initializers. Export it with dense weights.")
    try:
        return ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError, NotImplementedError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, NotImplementedError):
            raise AtcError(
                Code.UNSUPPORTED,
                "The model has maps or sparse tensors. Export it with dense tensors only; for skl2onnx, pass "
                "options={'zipmap': False}.",
            ) from error
        raise invalid(str(cause).splitlines()[0][:300]) from error


def invalid(problem: str) -> AtcError:
    return AtcError(Code.INVALID_MODEL, f"The model is not valid ONNX: {problem.rstrip('.')}. Export it again.")


def _replace_external_tensors(model: ir.Model, replace: Callable[[ir.ExternalTensor], ir.TensorProtocol]) -> None:
    roots = [model.graph, *(function.graph for function in model.functions.values())]
    for graph in (graph for root in roots for graph in (root, *root.subgraphs())):
        for value in graph.initializers.values():
            if isinstance(value.const_value, ir.ExternalTensor):
                value.const_value = replace(value.const_value)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):
                    node.attributes[name] = ir.AttrTensor(name, replace(attribute.value))


def _mapped(tensor: ir.ExternalTensor, model_path: Path, data_files: dict[str, Path]) -> ir.TensorProtocol:
    location = os.fspath(tensor.location)
    if location not in data_files:
        data_files[location] = _data_file(location, model_path)
    located = ir.ExternalTensor(
        data_files[location], tensor.offset, tensor.length, tensor.dtype, shape=tensor.shape, name=tensor.name
    )
    with reading(data_files[location], "external data"):
        try:
            return ir.Tensor(located.numpy(), tensor.dtype, name=tensor.name)
        except ValueError as error:
            problem = f"The external data {location!r} is too short for {tensor.name!r}. Download it again."
            raise AtcError(Code.CANNOT_READ, problem) from error


def _data_file(location: str, model_path: Path) -> Path:
    """A link may lead where the model's own link leads, as in a Hugging Face cache, and nowhere else."""
    if "\0" not in location and not Path(location).is_absolute() and ".." not in Path(location).parts:
        target = Path(os.path.realpath(model_path.parent / location))
        if target.is_relative_to(model_path.parent.resolve()) or target.parent == model_path.resolve().parent:
            return target
    raise AtcError(
        Code.INVALID_MODEL, f"The external data {location!r} lies outside the model's folder. Put it beside the model."
    )
