"""A tensor as the planner sees it: a strided view of a buffer that may not exist yet."""

import ctypes
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from atc_det.runtime.errors import OperandError, require
from atc_det.runtime.planning.sizes import hint, is_one, is_symbolic, none_negative, same, value_of

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

BOOL, UINT8, UINT64 = np.dtype(np.bool_), np.dtype(np.uint8), np.dtype(np.uint64)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


# Where NumPy's C interface keeps an array's data pointer. `ctypes.data` takes five times as long to find it.
_DATA_FIELD = object.__basicsize__


def address_of(array: Array) -> int:
    return ctypes.c_ssize_t.from_address(id(array) + _DATA_FIELD).value


class Buffer:
    """Memory. `array` holds contents that are known while planning; other buffers get their address when a plan runs.

    `symbols` has the known elements that vary with the shapes, by their offset in bytes. `array` holds their present
    values. `derived` keeps what `Plan.precomputed` made of it.
    """

    __slots__ = "array", "derived", "nbytes", "symbols"

    def __init__(self, nbytes: int, array: Array | None = None) -> None:
        self.nbytes, self.array = nbytes, array
        self.symbols: dict[int, tuple[int, DType]] = {}
        self.derived: dict[Any, Any] = {}

    @property
    def address(self) -> int:
        assert self.array is not None
        return address_of(self.array)

    def pin(self) -> None:
        """Guards that the symbols have their present values."""
        while self.symbols:
            int(self.symbols.popitem()[1][0])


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
        runs = merge_axes(self.shape, self.strides) if self.size else []
        return not runs or (len(runs) == 1 and same(runs[0][1], 1))

    @property
    def is_constant(self) -> bool:
        """Whether its elements are known, and the same at every shape."""
        is_known = self.buffer.array is not None and not self.buffer.symbols
        return is_known and not is_symbolic(*self.shape, *self.strides, self.offset)

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost. Repeated and unit axes keep their place."""
        steps = [0 if is_one(size) else abs(hint(step)) for size, step in zip(self.shape, self.strides, strict=True)]
        real = [axis for axis, step in enumerate(steps) if step and hint(self.shape[axis])]
        by_stride = iter(sorted(real, key=lambda axis: -steps[axis]))
        return tuple([next(by_stride) if axis in real else axis for axis in range(self.rank)])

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
        lead, strides = len(shape) - self.rank, []
        for size, stride, wanted in zip(self.shape, self.strides, shape[max(lead, 0) :], strict=False):
            if size is wanted or (not is_one(size) and size == wanted):
                strides.append(stride)
            elif size == 1:
                strides.append(0)
        if len(strides) != self.rank:
            broadcast(self.shape, shape)
            raise OperandError(f"shape {list(self.shape)} does not broadcast to {list(shape)}")
        return self.view(shape, [0] * lead + strides)

    def reshaped(self, shape: Sequence[int]) -> "Tensor | None":
        """The same elements in another shape, or None where that takes a copy."""
        if not none_negative(shape) or math.prod(shape) != self.size:
            raise OperandError(f"shape {list(self.shape)} cannot be reshaped to {list(shape)}")
        if not self.size:
            return self.view(shape, dense_strides(shape))
        runs, strides = merge_axes(self.shape, self.strides), []
        remaining, stride = 1, 1
        for size in reversed(shape):
            if runs and is_one(remaining) and not is_one(size):
                remaining, stride = runs.pop()
            strides.append(stride)
            if is_one(size) or (is_one(remaining) and not runs):
                continue
            if hint(remaining) % hint(size):
                return None
            # Sizes that do not cancel may be two spellings of one.
            is_whole = is_symbolic(remaining % size) and hint(remaining) == hint(size) and remaining == size
            if not is_whole and remaining % size:
                return None
            remaining = 1 if is_whole else remaining // size
            stride *= size
        return self.view(shape, reversed(strides))

    def split(self, shape: Sequence[int]) -> "Tensor":
        """A reshape that needs no copy, such as one that only splits axes or adds and drops unit ones."""
        view = self.reshaped(shape)
        if view is None:  # Symbolic sizes can hide that it fits.
            pinned = self.view(map(int, self.shape), map(int, self.strides))
            view = pinned.reshaped([*map(int, shape)])
        assert view is not None
        return view

    def stride_table(self, axes: Iterable[int]) -> list[int]:
        """The table that kernels find these axes' elements by; see `kernels/stride_tables.py`."""
        part = self.pick(axes)
        runs = merge_axes(part.shape, part.strides) if part.size else []
        return [len(runs), *(word for run in reversed(runs) for word in run)] if runs else [1, 1, 1]

    def value(self) -> Array:
        """The contents of a tensor that is known while planning. They become guards, so prefer `words`."""
        for word in self.words() if self.buffer.symbols else ():
            int(word)
        return self._present()

    def words(self) -> list[int]:
        """The known elements in row-major order, as `words_of` gives them. Some may be symbolic."""
        words, symbols = words_of(self._present()), self.buffer.symbols
        if any(dtype != self.dtype for _, dtype in symbols.values()):
            self.buffer.pin()
        if not symbols:
            return words
        return [symbols.get(offset, (word,))[0] for offset, word in zip(self._offsets(), words, strict=True)]

    def set_words(self, words: Sequence[int]) -> None:
        present = np.array([value_of(word) for word in words], np.int64).astype(_word_type(self.dtype))
        self._present()[...] = present.view(self.dtype).reshape(self.shape)
        for offset, word in zip(self._offsets(), words, strict=True):
            self.buffer.symbols.pop(offset, None)
            if is_symbolic(word):
                self.buffer.symbols[offset] = word, self.dtype

    def _offsets(self) -> list[int]:
        axes = zip(self.shape, map(int, self.strides), strict=True)
        steps = itertools.product(*([index * stride for index in range(size)] for size, stride in axes))
        return [(int(self.offset) + sum(each)) * self.dtype.itemsize for each in steps]

    def _present(self) -> Array:
        assert self.buffer.array is not None, "only parameters annotated as Known are available while planning"
        shape, item = [*map(int, self.shape)], self.dtype.itemsize
        if 0 in shape:
            return np.empty(shape, self.dtype)
        strides = [int(stride) * item for stride in self.strides]
        return np.ndarray(shape, self.dtype, self.buffer.array, int(self.offset) * item, strides)


_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def _word_type(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else dtype if dtype.kind == "i" else _UNSIGNED[dtype.itemsize]


def words_of(array: Array) -> list[int]:
    """Each element as an int64: an integer's value, or else its bits."""
    words: list[int] = array.view(_word_type(array.dtype)).ravel().tolist()
    return words


def from_words(words: Sequence[int], dtype: DType, shape: Shape | None = None) -> Tensor:
    """A known tensor, which is a list unless `shape` says otherwise."""
    x = constant(np.zeros(len(words) if shape is None else shape, dtype))
    x.set_words(words)
    return x


def constant(value: Any, dtype: DTypeLike | None = None) -> Tensor:
    array = np.asarray(int(value) if is_symbolic(value) else value, dtype, order="C")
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
        if is_one(size):
            continue
        if runs and all(map(same, runs[-1][1:], [step * size for step in steps])):
            runs[-1] = [runs[-1][0] * size, *steps]
        else:
            runs.append([size, *steps])
    return runs


def broadcast(*shapes: Shape) -> Shape:
    if all(shape is shapes[0] for shape in shapes):
        return shapes[0]
    sizes = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(sizes) - len(shape)):
            if size is sizes[axis] or is_one(size):
                continue
            if is_one(sizes[axis]) or (size != sizes[axis] and size != 1 and sizes[axis] == 1):
                sizes[axis] = size
            elif size != sizes[axis] and size != 1:
                raise OperandError(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
    return tuple(sizes)


def is_broadcast(shape: Shape, whole: Shape) -> bool:
    """Whether broadcasting `shape` to `whole`, which it fits, repeats elements at some shape that the plan serves."""
    pairs = itertools.zip_longest(shape[::-1], whole[::-1], fillvalue=1)
    return shape is not whole and any(
        not is_one(size) and (is_one(own) or hint(own) != hint(size)) for own, size in pairs
    )
