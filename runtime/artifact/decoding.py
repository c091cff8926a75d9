"""From an artifact's JSON to its graph. Anything of the wrong type or in the wrong place raises InconsistentError."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.artifact.documents import (
    DEEPEST_GRAPH,
    LARGEST_INTEGER,
    InconsistentError,
    expect,
    get,
    is_size,
    names,
    sizes,
    typed,
    wrong,
)
from atc_det.runtime.artifact.encoding import ALIGNMENT
from atc_det.runtime.ir.element_types import DTYPE_OF_NAME
from atc_det.runtime.ir.graph import Constant, Delegate, Graph, Node, ValueInfo
from atc_det.runtime.ir.numerics import Numerics
from atc_det.runtime.packing import STORAGES, PackedWeight, Panels
from atc_det.runtime.shape_limits import Range, ShapeLimits

_HIGHEST_RANK = 64  # NumPy's.
_LONGEST_TYPE = 256


def decode_graph(entry: Any, data: memoryview, numerics: Numerics) -> Graph:
    """Its arrays are views of `data`, and must tile it exactly, so any single wrong offset or size is caught."""
    decoder = _Decoder(data, numerics)
    graph, end = decoder.graph(entry, 0), 0
    for start, size in (*sorted(decoder.extents), (len(data), 0)):
        expect(start == end, f"its tensors {'overlap' if start < end else 'leave a gap'} at byte {start} of data.bin")
        end = start + size + -size % ALIGNMENT
    return graph


class _Decoder:
    def __init__(self, data: memoryview, numerics: Numerics) -> None:
        self._data, self._numerics = data, numerics
        self.extents: list[tuple[int, int]] = []

    def graph(self, entry: Any, depth: int) -> Graph:
        expect(depth <= DEEPEST_GRAPH, "its graphs are nested too deeply")
        return Graph(
            tuple(map(_value, get(entry, "inputs", list))),
            tuple(map(_value, get(entry, "outputs", list))),
            tuple([self._node(node, depth) for node in get(entry, "nodes", list)]),
            {typed(name, str, "a name"): self._constant(name, x) for name, x in get(entry, "constants", dict).items()},
        )

    def _node(self, entry: Any, depth: int) -> Node:
        attributes = get(entry, "attributes", dict)
        node = Node(
            get(entry, "op_type", str),
            get(entry, "domain", str),
            names(entry, "inputs"),
            names(entry, "outputs"),
            {name: self._attribute(value, depth) for name, value in attributes.items()},
            names(entry, "sources"),
            self._delegate(entry["delegate"]) if "delegate" in entry else None,
            self._numerics,
        )
        if not node.op_type.isprintable() or not (node.outputs or node.sources):
            raise InconsistentError(f"a node has the operator {node.op_type!r} and the outputs {list(node.outputs)}")
        return node

    def _delegate(self, entry: Any) -> Delegate:
        model = self._dense(get(entry, "model", dict))
        expect(model.dtype == np.uint8 and model.ndim == 1, "a delegate's model is not a list of bytes")
        return Delegate(model.tobytes(), names(entry, "weights"), get(entry, "is_random", bool))

    def _attribute(self, value: Any, depth: int) -> Any:
        if type(value) is list:
            return tuple([self._item(item) for item in value])
        if type(value) is dict and "graph" in value:
            return self.graph(value["graph"], depth + 1)
        return self._item(value)

    def _item(self, value: Any) -> Any:
        if type(value) is int and -LARGEST_INTEGER - 1 <= value <= LARGEST_INTEGER:
            return value
        match value:
            case str():
                return typed(value, str, "an attribute")
            case {"float": str(digits)}:
                try:
                    return float.fromhex(digits)
                except (ValueError, OverflowError):
                    raise wrong("a float", digits, "in hexadecimal") from None
            case {"tensor": entry}:
                return self._dense(entry)
        raise wrong("an attribute", value, "an int64, a string, a float, a tensor or a graph")

    def _constant(self, name: str, entry: Any) -> Constant:
        try:
            return self._dense(entry) if get(entry, "layout", str) == "dense" else self._packed(entry)
        except InconsistentError as error:
            raise InconsistentError(f"in the constant {name!r}, {error}") from None

    def _dense(self, entry: Any) -> NDArray[Any]:
        expect(get(entry, "layout", str) == "dense", "a tensor that must be dense is not")
        return self._array(entry, *_described(entry))

    def _packed(self, entry: Any) -> PackedWeight:
        (dtype, shape), layout = _described(entry), Panels(sizes(entry, "axes"), get(entry, "groups", int))
        storage = STORAGES.get(entry["layout"])
        if storage is None or not layout.fits(shape, dtype) or (dtype.itemsize == 1) != (storage == np.uint32):
            raise InconsistentError(f"{dtype} {list(shape)} cannot have the layout {entry['layout']!r} as {layout}")
        return PackedWeight(shape, dtype, layout, self._array(entry, storage, layout.packed_shape(shape, dtype)))

    def _array(self, entry: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        offset, count = get(entry, "offset", int), math.prod(shape)
        if offset < 0 or offset % ALIGNMENT:
            raise wrong("the offset", offset, f"0 or a positive multiple of {ALIGNMENT}")
        if offset + count * dtype.itemsize > len(self._data):
            raise InconsistentError(f"a tensor of shape {list(shape)} at offset {offset} passes the end of data.bin")
        self.extents.append((offset, count * dtype.itemsize))
        return np.frombuffer(self._data, dtype, count, offset).reshape(shape)


def _described(entry: Any) -> tuple[np.dtype[Any], tuple[int, ...]]:
    name, shape = get(entry, "dtype", str), sizes(entry, "shape")
    if name not in DTYPE_OF_NAME:
        raise wrong("dtype", name, "an element type")
    if len(shape) > _HIGHEST_RANK or math.prod(filter(None, shape)) * DTYPE_OF_NAME[name].itemsize > LARGEST_INTEGER:
        raise wrong("shape", list(shape), "one that a tensor can have")
    return DTYPE_OF_NAME[name], shape


def _value(entry: Any) -> ValueInfo:
    name, kind = get(entry, "name", str), get(entry, "type", str)
    if len(kind) > _LONGEST_TYPE or not kind.isprintable():
        raise wrong(f"the type of {name!r}", kind, "a type")
    shape = None if entry.get("shape", ()) is None else get(entry, "shape", list)
    for size in shape or ():
        if size is not None and not is_size(size):
            typed(size, str, f"a dimension of {name!r} that is no size")
    return ValueInfo(name, kind, shape)


def check_outline(entry: Any, depth: int = 0) -> None:
    """The outline is only drawn, so only its JSON types are checked."""
    expect(depth <= DEEPEST_GRAPH, "its outline is nested too deeply")
    for key in "inputs", "outputs", "constants":
        for value in get(entry, key, list):
            _value(value)
    for node in get(entry, "nodes", list):
        for key in "name", "op_type", "domain":
            get(node, key, str)
        for key in "inputs", "outputs":
            names(node, key)
        for name, inner in get(node, "graphs", dict).items():
            typed(name, str, "an attribute's name")
            check_outline(inner, depth + 1)


def decode_shape_limits(entry: Any) -> ShapeLimits:
    ranges, profiles = get(entry, "ranges", dict), get(entry, "profiles", list)
    return ShapeLimits(
        {name: tuple(map(_range, get(ranges, name, list))) for name in ranges},
        tuple({name: sizes(profile, name) for name in typed(profile, dict, "a profile")} for profile in profiles),
    )


def _range(entry: Any) -> Range:
    match entry:
        case [low, high] if is_size(low) and (high is None or (is_size(high) and low <= high)):
            return low, high
    raise wrong("a range", entry, "a lowest size, and a highest or null")
