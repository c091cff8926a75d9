"""Turns an expression into the table that `kernels/program.py` interprets."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from atc_det.runtime.kernels.interface.abi import IN_BLOCK, IN_REGISTER, IN_TENSOR, LANES, REGISTERS, TILE_ELEMENTS
from atc_det.runtime.kernels.interface.cache import Kernel
from atc_det.runtime.kernels.interface.names import copying, elementwise
from atc_det.runtime.planning.expressions import Expr, Formula, post_order
from atc_det.runtime.planning.known import stored_type
from atc_det.runtime.planning.peephole import combine
from atc_det.runtime.planning.sizes import is_one, is_symbolic
from atc_det.runtime.planning.tensor import DType, Tensor, merge_axes

Program = list[int | Tensor | Kernel]

# A transposing copy touches one cache line per column, so its tiles are kept narrow. Near columns share lines.
_STRIDED_TILE_WIDTH, _INTERLEAVED_TILE_WIDTH = 64, 256


class OutOfRegistersError(Exception):
    """The expression holds too many values at once. The caller must plan it in smaller parts."""


class _Operand(NamedTuple):
    place: int
    address: int | Tensor
    dtype: DType
    column_stride: int
    row_strides: list[int]


def is_dense_or_repeated(stride: int) -> bool:
    return is_one(stride) or stride == 0


def assemble(root: Expr, out: Tensor | None, leaves: Mapping[Expr, Tensor]) -> Program:
    """`out` and `leaves` have one shape. Its last axis is the columns, and the others count the rows.

    With no `out`, the result replaces the block.
    """
    tensors = [*leaves.values(), out] if out else list(leaves.values())
    shape = tensors[0].shape if tensors else (math.prod(root.shape), 1)
    runs = merge_axes(shape[:-1], *(tensor.strides[:-1] for tensor in tensors))[::-1] or [[1] + [0] * len(tensors)]
    sources = [
        _Operand(IN_TENSOR, x, x.dtype, 1 if is_one(shape[-1]) else x.strides[-1], [run[index] for run in runs])
        for index, x in enumerate(tensors, 1)
    ]
    target = sources.pop() if out else _Operand(IN_BLOCK, 0, root.dtype, 1, [0] * len(runs))
    assembler = _Assembler(len(runs))
    assembler.store(root, target, dict(zip(leaves, sources, strict=True)))
    strides = [x.column_stride for x in (target, *sources) if not is_dense_or_repeated(x.column_stride)]
    width = TILE_ELEMENTS
    if any(is_symbolic(stride) or abs(stride) > LANES for stride in strides):
        width = _STRIDED_TILE_WIDTH
    elif strides and assembler.instructions > 1:
        width = _INTERLEAVED_TILE_WIDTH
    return [assembler.instructions, width, len(runs), *(run[0] for run in runs), *assembler.words]


class _Assembler:
    def __init__(self, rank: int) -> None:
        self.instructions = 0
        self.words: Program = []
        self._no_strides = [0] * rank
        self._free = list(reversed(range(REGISTERS)))

    def store(self, root: Expr, target: _Operand, leaves: dict[Expr, _Operand]) -> None:
        root = combine(root, leaves)
        nodes = list(post_order(root, leaves.__contains__))
        places = {
            x: leaves.get(x) or _Operand(IN_BLOCK, 0, x.dtype, 1, self._no_strides)
            for x in nodes
            if x in leaves or x.formula is None
        }
        steps = [x for x in nodes if x not in places]
        uses = Counter(argument for x in steps for argument in x.arguments)
        for x in steps:
            for argument in x.arguments:
                places[argument] = self._vector_ready(places[argument])
            places[x] = target if x is root and is_one(target.column_stride) else self._register(x.dtype)
            self._emit(x.formula, places[x], *(places[argument] for argument in x.arguments))
            for argument in x.arguments:
                uses[argument] -= 1
                if uses[argument] == 0 and places[argument].place == IN_REGISTER:
                    self._release(places[argument])
        if places[root] is not target and not (places[root].place == target.place == IN_BLOCK):
            self._emit(None, target, places[root])

    def _vector_ready(self, operand: _Operand) -> _Operand:
        if is_dense_or_repeated(operand.column_stride):
            return operand
        register = self._register(operand.dtype)
        self._emit(None, register, operand)
        return register

    def _register(self, dtype: DType) -> _Operand:
        if not self._free:
            raise OutOfRegistersError
        return _Operand(IN_REGISTER, self._free.pop(), dtype, 1, self._no_strides)

    def _release(self, register: _Operand) -> None:
        assert isinstance(register.address, int)
        self._free.append(register.address)

    def _emit(self, formula: Formula | None, *operands: _Operand) -> None:
        """With no formula, a copy."""
        if formula is None:
            bits = (np.dtype(f"u{operands[0].dtype.itemsize}"), int, int)
            loop = Kernel(copying.copy, (int, int, bits, bits))
        else:
            out, *inputs = [(stored_type(x.dtype), int, int) for x in operands]
            loop = Kernel(elementwise.apply, (formula, int, int, out, tuple(inputs)))
        self.instructions += 1
        self.words += loop, len(operands)
        for place, address, dtype, column_stride, row_strides in operands:
            self.words += place, address, dtype.itemsize, column_stride, *row_strides
