"""The graph as the runtime sees it: plain data, with no tie to the onnx package."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.packing import PackedWeight

DOMAIN = "atc_det"
# The prefix of our operators' names at each level.
FAMILIES = {1: "Det", 2: "Strict"}
# The node that stands for a whole model at level 0.
WHOLE_MODEL = "Model"

# The element types that an artifact stores and the kernels move: ONNX's number and name for each.
ELEMENT_TYPES: dict[np.dtype[Any], tuple[int, str]] = {
    np.dtype(np.float32): (1, "float"),
    np.dtype(np.uint8): (2, "uint8"),
    np.dtype(np.int8): (3, "int8"),
    np.dtype(np.uint16): (4, "uint16"),
    np.dtype(np.int16): (5, "int16"),
    np.dtype(np.int32): (6, "int32"),
    np.dtype(np.int64): (7, "int64"),
    np.dtype(np.bool_): (9, "bool"),
    np.dtype(np.float16): (10, "float16"),
    np.dtype(np.float64): (11, "double"),
    np.dtype(np.uint32): (12, "uint32"),
    np.dtype(np.uint64): (13, "uint64"),
}
DTYPE_OF_NUMBER = {number: dtype for dtype, (number, _) in ELEMENT_TYPES.items()}
DTYPE_OF_TYPE = {f"tensor({name})": dtype for dtype, (_, name) in ELEMENT_TYPES.items()}

Constant: TypeAlias = NDArray[Any] | PackedWeight


@dataclass(frozen=True)
class ValueInfo:
    """An input or output, described as ONNX Runtime does. A dimension is a size, a name or None."""

    name: str
    type: str
    shape: list[int | str | None] | None

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None for strings, sequences and the types that NumPy lacks."""
        return DTYPE_OF_TYPE.get(self.type)

    def __str__(self) -> str:
        shape = (
            "any shape" if self.shape is None else f"[{', '.join('?' if d is None else str(d) for d in self.shape)}]"
        )
        return f"{self.dtype or self.type} {shape}"


@dataclass(frozen=True)
class Delegate:
    """A serialised ONNX model for ONNX Runtime. `weights` names the graph's constants that it holds as external."""

    model: bytes
    weights: tuple[str, ...] = ()
    is_random: bool = False


@dataclass(frozen=True)
class Node:
    """An omitted input or output has the empty name. `sources` names the source model's nodes that it came from."""

    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    delegate: Delegate | None = None

    def __str__(self) -> str:
        return f"{self.op_type} node {(self.sources or self.outputs)[0]!r}"


@dataclass(frozen=True)
class Graph:
    """Nodes are in an order in which they can run."""

    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    nodes: tuple[Node, ...]
    constants: dict[str, Constant] = field(default_factory=dict)
