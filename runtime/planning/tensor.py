"""A tensor as the planner sees it: a strided view of a buffer that may not exist yet."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from atc_det.runtime.errors import OperandError, require

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL, UINT8, UINT64 = np.dtype(np.bool_), np.dtype(np.uint8), np.dtype(np.uint64)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Buffer:
    """Memory. `array` holds the contents of a constant; other buffers get their address when a plan runs."""

    __slots__ = ("_address", "array", "nbytes")

    def __init__(self, nbytes: int, array: Array | None = None) -> None:
        self.nbytes, self.array, self._address = nbytes, array, 0

    @property
    def address(self) -> int:
        assert self.array is not None
        self._address = self._address or self.array.ctypes.data
        return self._address


class Tensor(NamedTuple):
    """Strides and the offset count elements. Methods make views; none copies."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements are in row-major order with no gaps."""
        return self.size <= 1 or merge_axes(self.shape, self.strides) == [[self.size, 1]]

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost. Repeated and unit axes keep their place."""
        return _order(self.shape, self.strides)

    def axis(self, axis: int) -> int:
        return wrap_axis(axis, self.rank)

    def view(self, shape: Iterable[int], strides: Iterable[int], shift: int = 0) -> "Tensor":
        return Tensor(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + shift)

    def as_bits(self) -> "Tensor":
        """Moving data needs one kernel per item size, not one per type."""
        return self._replace(dtype=_UNSIGNED[self.dtype.itemsize])

    def pick(self, axes: Iterable[int]) -> "Tensor":
        """Only these axes, in this order. With all of them it is a transposition."""
        axes = list(axes)
        return self.view([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def unpick(self, axes: Sequence[int]) -> "Tensor":
        """Undoes `pick` of all the axes."""
        return self.pick(map(list(axes).index, range(self.rank)))

    def at(self, axis: int, index: int) -> "Tensor":
        """One index of an axis, which goes."""
        return self.narrow(axis, index, 1).pick(other for other in range(self.rank) if other != axis)

    def narrow(self, axis: int, start: int, count: int, step: int = 1) -> "Tensor":
        stride = self.strides[axis]
        shape, strides = replaced(self.shape, axis, count), replaced(self.strides, axis, stride * step)
        return self.view(shape, strides, start * stride if count else 0)

    def broadcast_to(self, shape: Shape) -> "Tensor":
        if shape == self.shape:
            return self
        require(broadcast(self.shape, shape) == shape, f"shape {list(self.shape)} does not broadcast to {list(shape)}")
        strides = [stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.view(shape, [0] * (len(shape) - self.rank) + strides)

    def reshaped(self, shape: Sequence[int]) -> "Tensor | None":
        """The same elements in another shape, or None where that takes a copy."""
        require(
            math.prod(shape) == self.size and min(shape, default=0) >= 0,
            f"shape {list(self.shape)} cannot be reshaped to {list(shape)}",
        )
        if self.size <= 1:
            return self.view(shape, dense_strides(shape))
        runs, strides = merge_axes(self.shape, self.strides), []
        remaining, stride = 1, 1
        for size in reversed(shape):
            if remaining == 1 and size > 1:
                remaining, stride = runs.pop()
            if remaining % size:
                return None
            strides.append(stride)
            remaining, stride = remaining // size, stride * size
        return self.view(shape, reversed(strides))

    def split(self, shape: Sequence[int]) -> "Tensor":
        """A reshape that needs no copy, such as one that only splits axes or adds and drops unit ones."""
        view = self.reshaped(shape)
        assert view is not None
        return view

    def stride_table(self, axes: Iterable[int]) -> list[int]:
        """The table that kernels find these axes' elements by; see `kernels/stride_tables.py`."""
        part = self.pick(axes)
        runs = merge_axes(part.shape, part.strides) if part.size > 1 else [[1, 1]]
        return [len(runs), *(word for run in reversed(runs) for word in run)]

    def value(self) -> Array:
        """The contents of a tensor that is known while planning."""
        assert self.buffer.array is not None, "only parameters annotated as Known are available while planning"
        if self.size == 0:
            return np.empty(self.shape, self.dtype)
        item = self.dtype.itemsize
        return np.ndarray(
            self.shape, self.dtype, self.buffer.array, self.offset * item, [s * item for s in self.strides]
        )


_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@lru_cache(1024)
def _order(shape: Shape, strides: Shape) -> Shape:
    real = [axis for axis, size in enumerate(shape) if strides[axis] and size > 1]
    by_stride = iter(sorted(real, key=lambda axis: -abs(strides[axis])))
    return tuple(next(by_stride) if axis in real else axis for axis in range(len(shape)))


def constant(value: Any, dtype: DTypeLike | None = None) -> Tensor:
    array = np.asarray(value, dtype, order="C")
    return Tensor(Buffer(array.nbytes, array), array.dtype, array.shape, dense_strides(array.shape))


def replaced(values: Shape, axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def wrap_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def wrap_axes(axes: Iterable[int], rank: int) -> list[int]:
    wrapped = [wrap_axis(axis, rank) for axis in axes]
    require(len(set(wrapped)) == len(wrapped), f"the axes {wrapped} repeat")
    return wrapped


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return tuple(strides)


def merge_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[list[int]]:
    """[size, stride in each tensor...] for each run of axes that all the tensors step through evenly."""
    runs: list[list[int]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if runs and runs[-1][1:] == [step * size for step in steps]:
            runs[-1] = [runs[-1][0] * size, *steps]
        else:
            runs.append([size, *steps])
    return runs


@lru_cache(1024)
def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise OperandError(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None
