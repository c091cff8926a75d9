"""Replaces a model's sparse tensors by dense ones, in its protocol buffer, since onnx-ir has none."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from atc_det.passes.reading.external_data import ExternalData
from atc_det.passes.reading.limits import MOST_DENSIFIED_BYTES, element_bytes, refuse_past
from atc_det.runtime.system.memory_limit import check_memory


def densify(model: onnx.ModelProto, external: ExternalData) -> None:
    """Raises ValueError for a sparse tensor that is not well formed."""
    attributes = [attribute for function in model.functions for attribute in _nested(function.attribute_proto)]
    for owner in model.graph, *model.functions:
        attributes += _nested(_renamed_attributes(owner.node))
    graphs = [model.graph, *(graph for attribute in attributes for graph in _graphs_of(attribute))]
    attributes = [attribute for attribute in attributes if attribute.type == attribute.SPARSE_TENSOR]
    held = [attribute for attribute in attributes if attribute.HasField("sparse_tensor")]
    tensors = [*(each.sparse_tensor for each in held), *(each for graph in graphs for each in graph.sparse_initializer)]

    if negative := [each for each in tensors if min(each.dims, default=0) < 0]:
        raise _malformed(negative[0], "has a negative size")
    nbytes = sum(math.prod(each.dims) * element_bytes(ir.DataType(each.values.data_type)) for each in tensors)
    refuse_past(MOST_DENSIFIED_BYTES, nbytes, "bytes in its sparse tensors, once they are dense")
    check_memory(3 * nbytes)  # An array, its bytes, and the message made of them.

    for attribute in held:
        attribute.t.CopyFrom(_dense(attribute.sparse_tensor, external))
    for attribute in attributes:  # In a function, one may only refer to an attribute of the call.
        attribute.ClearField("sparse_tensor")
        attribute.type = attribute.TENSOR
    for graph in graphs:
        if graph.sparse_initializer:
            _densify_initializers(graph, external)


def _renamed_attributes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.AttributeProto]:
    """The nodes' attributes, with a Constant's `sparse_value` renamed `value`."""
    for node in nodes:
        for attribute in node.attribute:
            if attribute.name == "sparse_value" and node.op_type == "Constant":
                attribute.name = "value"
            yield attribute


def _nested(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.AttributeProto]:
    for attribute in attributes:
        yield attribute
        for graph in _graphs_of(attribute):
            yield from _nested(_renamed_attributes(graph.node))


def _graphs_of(attribute: onnx.AttributeProto) -> Iterable[onnx.GraphProto]:
    return [attribute.g] if attribute.HasField("g") else attribute.graphs


def _densify_initializers(graph: onnx.GraphProto, external: ExternalData) -> None:
    names = {tensor.name for tensor in graph.initializer}
    for sparse in graph.sparse_initializer:
        if sparse.values.name in names:
            raise ValueError(f"two initializers have the name {sparse.values.name!r}")
        names.add(sparse.values.name)
        graph.initializer.add().CopyFrom(_dense(sparse, external))
    graph.ClearField("sparse_initializer")
    for info in (*graph.input, *graph.output, *graph.value_info):
        if info.name in names and info.type.HasField("sparse_tensor_type"):
            info.type.tensor_type.MergeFromString(info.type.sparse_tensor_type.SerializeToString())


def _dense(sparse: onnx.SparseTensorProto, external: ExternalData) -> onnx.TensorProto:
    shape = tuple(sparse.dims)
    if sparse.values.data_type == onnx.TensorProto.STRING:
        values, dense = np.array(sparse.values.string_data, object), np.full(shape, b"", object)
    else:
        values = _elements(sparse, sparse.values, external)
        dense = np.zeros(shape, values.dtype)
    if values.size or any(sparse.indices.dims[:1]):
        dense.reshape(-1)[_flat_indices(sparse, values, _elements(sparse, sparse.indices, external))] = values
    return onnx.numpy_helper.from_array(dense, sparse.values.name)


def _elements(sparse: onnx.SparseTensorProto, part: onnx.TensorProto, external: ExternalData) -> NDArray[Any]:
    try:
        return external.read(ir.serde.deserialize_tensor(part)).numpy()
    except (ValueError, TypeError, AssertionError):
        raise _malformed(sparse, "has data that does not fit its type and shape") from None


def _flat_indices(sparse: onnx.SparseTensorProto, values: NDArray[Any], indices: NDArray[Any]) -> NDArray[np.intp]:
    """ONNX gives each value either its place in row-major order, or its index on each axis."""
    shapes = (values.size,), (values.size, len(sparse.dims))
    if values.ndim != 1 or indices.dtype.kind != "i" or indices.shape not in shapes:
        raise _malformed(sparse, "does not have one integer index for each value")
    sizes = tuple(sparse.dims) if indices.ndim == 2 else (math.prod(sparse.dims),)
    by_axis = indices.reshape(values.size, len(sizes))
    if ((by_axis < 0) | (by_axis >= np.array(sizes, np.int64))).any():
        raise _malformed(sparse, "has an index outside its shape")
    flat = np.atleast_1d(np.ravel_multi_index(tuple(by_axis.T), sizes))
    if np.unique(flat).size != values.size:
        raise _malformed(sparse, "gives one element two values")
    return flat


def _malformed(sparse: onnx.SparseTensorProto, problem: str) -> ValueError:
    return ValueError(f"the sparse tensor {sparse.values.name!r} {problem}")
