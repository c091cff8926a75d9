"""A graph as JSON, with its arrays and delegated models kept apart as aligned blobs."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.element_types import DTYPE_OF_NAME, dtype_name
from atc_det.runtime.graph import Constant, Delegate, Graph, Node, ValueInfo
from atc_det.runtime.packing import STORAGES, PackedWeight, Panels

ALIGNMENT = 64


class Encoder:
    def __init__(self) -> None:
        self._blobs: list[NDArray[Any]] = []
        self._size = 0

    def blobs(self) -> Iterator[NDArray[np.uint8]]:
        """The bytes that the offsets of everything encoded so far refer to."""
        for blob in self._blobs:
            yield np.ascontiguousarray(blob).reshape(-1).view(np.uint8)
            yield np.zeros(-blob.nbytes % ALIGNMENT, np.uint8)

    def graph(self, graph: Graph) -> dict[str, Any]:
        return {
            "inputs": [asdict(value) for value in graph.inputs],
            "outputs": [asdict(value) for value in graph.outputs],
            "nodes": [self._node(node) for node in graph.nodes],
            "constants": {name: self._constant(constant) for name, constant in graph.constants.items()},
        }

    def _node(self, node: Node) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "op_type": node.op_type,
            "domain": node.domain,
            "inputs": node.inputs,
            "outputs": node.outputs,
            "attributes": {name: self._attribute(value) for name, value in node.attributes.items()},
            "sources": node.sources,
        }
        if delegate := node.delegate:
            model = self._constant(np.frombuffer(delegate.model, np.uint8))
            entry["delegate"] = {"model": model, "weights": delegate.weights, "is_random": delegate.is_random}
        return entry

    def _attribute(self, value: Any) -> Any:
        match value:
            case float():
                return {"float": value.hex()}  # Exact, and JSON has no infinity.
            case np.ndarray():
                return {"tensor": self._constant(value)}
            case Graph():
                return {"graph": self.graph(value)}
            case tuple():
                return [self._attribute(item) for item in value]
        return value

    def _constant(self, constant: Constant) -> dict[str, Any]:
        array = constant.panels if isinstance(constant, PackedWeight) else constant
        entry = {"dtype": dtype_name(constant.dtype), "shape": constant.shape, "offset": self._size, "layout": "dense"}
        self._blobs.append(array)
        self._size += array.nbytes + -array.nbytes % ALIGNMENT
        if isinstance(constant, PackedWeight):
            (storage,) = (name for name, dtype in STORAGES.items() if dtype == array.dtype)
            entry |= {"layout": storage, **asdict(constant.layout)}
        return entry


class Decoder:
    """Arrays are views of `data`. Raises ValueError, KeyError or TypeError for anything that does not fit."""

    def __init__(self, data: memoryview) -> None:
        self._data = data

    def graph(self, entry: dict[str, Any]) -> Graph:
        return Graph(
            tuple(ValueInfo(**value) for value in entry["inputs"]),
            tuple(ValueInfo(**value) for value in entry["outputs"]),
            tuple(self._node(node) for node in entry["nodes"]),
            {name: self._constant(constant) for name, constant in entry["constants"].items()},
        )

    def _node(self, entry: dict[str, Any]) -> Node:
        delegate = entry.get("delegate")
        return Node(
            entry["op_type"],
            entry["domain"],
            tuple(entry["inputs"]),
            tuple(entry["outputs"]),
            {name: self._attribute(value) for name, value in entry["attributes"].items()},
            tuple(entry["sources"]),
            delegate
            and Delegate(self._array(delegate["model"]).tobytes(), tuple(delegate["weights"]), delegate["is_random"]),
        )

    def _attribute(self, value: Any) -> Any:
        match value:
            case {"float": digits}:
                return float.fromhex(digits)
            case {"tensor": entry}:
                return self._array(entry)
            case {"graph": entry}:
                return self.graph(entry)
            case list():
                return tuple(self._attribute(item) for item in value)
        return value

    def _constant(self, entry: dict[str, Any]) -> Constant:
        if entry["layout"] == "dense":
            return self._array(entry)
        shape, layout = tuple(entry["shape"]), Panels(tuple(entry["axes"]), entry["groups"])
        dtype, storage = DTYPE_OF_NAME[entry["dtype"]], STORAGES[entry["layout"]]
        if not layout.fits(shape, dtype) or (dtype.itemsize == 1) != (storage == np.uint32):
            raise ValueError(f"a {dtype} tensor of shape {list(shape)} cannot have the layout {entry['layout']!r}")
        panels = self._array(entry | {"dtype": storage.name, "shape": layout.packed_shape(shape, dtype)})
        return PackedWeight(shape, dtype, layout, panels)

    def _array(self, entry: dict[str, Any]) -> NDArray[Any]:
        dtype, shape = DTYPE_OF_NAME[entry["dtype"]], entry["shape"]
        if min(shape, default=0) < 0:
            raise ValueError(f"there is no tensor of type {dtype} and shape {shape}")
        return np.frombuffer(self._data, dtype, math.prod(shape), entry["offset"]).reshape(shape)
