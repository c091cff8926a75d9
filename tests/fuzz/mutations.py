"""Small changes to a JSON document or an array, each chosen by a fuzzer's bytes."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import atheris
import numpy as np
from numpy.typing import NDArray

from atc_det.runtime.ir.element_types import ELEMENT_TYPES

T = TypeVar("T")

INTEGERS = [0, 1, -1, 2, -2, 3, 4, 5, 7, 16, 17, 64, 65, 256, 2**20, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 3.0, 1e-30, 1e9, 1e30, float("inf"), float("nan")]
_ODD = [None, True, 0.5, "", "\ud800", "x" * 300, [], {}, [[]], [None], 2**64, {"float": "nan"}, {"graph": {}}]


class Choices:
    def __init__(self, data: bytes) -> None:
        self._source = atheris.FuzzedDataProvider(data)

    def below(self, count: int) -> int:
        return int(self._source.ConsumeIntInRange(0, count - 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.below(len(choices))]

    def integer(self, near: int) -> int:
        return self.pick([near + 1, near - 1, -near, 2 * near, near // 2, *INTEGERS])


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def change_document(choices: Choices, document: Any) -> None:
    if not (places := list(_places(document))):
        return
    holder, key = choices.pick(places)
    value, kind = holder[key], choices.below(8)
    if kind == 0:
        del holder[key]
    elif kind == 1:
        holder[key] = copy.deepcopy(choices.pick(_ODD))
    elif kind == 2 and isinstance(holder, list):
        holder.insert(choices.below(len(holder)), copy.deepcopy(value))
    elif type(value) is int:
        holder[key] = choices.integer(value)
    else:  # A name, node or graph copied from elsewhere in the document is valid more often than a random one.
        holder[key] = copy.deepcopy(choices.pick([h[k] for h, k in places if type(h[k]) is type(value)]))


def changed_array(choices: Choices, x: NDArray[Any]) -> NDArray[Any]:
    kind, shape = choices.below(6), list(x.shape)
    if kind == 0:
        return np.ones(shape, choices.pick(list(ELEMENT_TYPES)))
    if kind in (1, 2) and x.size and x.dtype.kind in "fiu":
        x, place = x.copy(), choices.below(x.size)
        new = choices.pick(FLOATS) if x.dtype.kind == "f" else choices.integer(int(x.flat[place])) % 2**64
        x.flat[place] = np.array(new, np.float64 if x.dtype.kind == "f" else np.uint64).astype(x.dtype)
        return x
    if kind == 3 or not shape:
        shape.insert(choices.below(len(shape) + 1), choices.below(3))
    elif kind == 4:
        del shape[choices.below(len(shape))]
    else:
        axis = choices.below(len(shape))
        shape[axis] = choices.pick([0, 1, 2, 17, shape[axis] + 1, shape[axis] // 2])
    return np.resize(x, shape) if x.size else np.zeros(shape, x.dtype)
