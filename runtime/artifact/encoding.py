"""A graph as JSON, with its arrays and delegated models kept apart as aligned blobs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.ir.element_types import dtype_name
from atc_det.runtime.ir.graph import Constant, Graph, Node
from atc_det.runtime.packing import STORAGES, PackedWeight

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
