"""Einsum, as products taken from left to right."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from atc_det.runtime.errors import require
from atc_det.runtime.ir.declarations import Attributes
from atc_det.runtime.ir.element_types import PRODUCT_TYPES
from atc_det.runtime.kernels.interface.abi import Reducer
from atc_det.runtime.operators.registry import Ints, operator
from atc_det.runtime.planning.evaluation import reshape
from atc_det.runtime.planning.expressions import unchanged
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import contract
from atc_det.runtime.planning.reductions import reduce
from atc_det.runtime.planning.tensor import DType, Tensor, broadcast

_SUBSCRIPTS = r"[A-Za-z]*(\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rf"{_SUBSCRIPTS}(,{_SUBSCRIPTS})*(->{_SUBSCRIPTS})?")


class _Labelled(NamedTuple):
    """A tensor with one label an axis. The axes that `...` stands for are labelled -1, -2... from the right."""

    tensor: Tensor
    labels: list[str]

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return self.tensor.pick(map(self.labels.index, labels))


def _malformed(attributes: Attributes, types: Sequence[DType | None]) -> str | None:
    equation = attributes["equation"].replace(" ", "")
    is_valid = _EQUATION.fullmatch(equation) and equation.count(",") + 1 == len(types)
    return None if is_valid else f"the equation {equation!r} does not describe {len(types)} inputs"


@operator(
    "Einsum",
    PRODUCT_TYPES,
    recipe="SUM over the labels of one input alone, then products from left to right, each as in MatMul",
    declines=_malformed,
)
def einsum(plan: Plan, *inputs: Tensor, equation: str, chain_lengths: Ints = (), summation: Reducer) -> Tensor:
    """`chain_lengths` has an entry for each product."""
    require(len(chain_lengths) == len(inputs) - 1, "chain_lengths does not have an entry for each product")
    left, arrow, right = equation.replace(" ", "").partition("->")
    operands = [_label(x, subscripts) for x, subscripts in zip(inputs, left.split(","), strict=True)]
    sizes: dict[str, int] = {}
    for x, labels in operands:
        for label, size in zip(labels, x.shape, strict=True):
            (sizes[label],) = broadcast((sizes.get(label, 1),), (size,))
    if not arrow:
        right = "..." + "".join(sorted(label for label, n in Counter(left).items() if n == 1 and label.isalpha()))
    wanted = _expand(right, sum(not label.isalpha() for label in sizes))
    require(len(set(wanted)) == len(wanted) and set(wanted) <= set(sizes), f"{equation!r} has no valid output")

    for index, operand in enumerate(operands):
        others = {label for other in operands if other is not operand for label in other.labels}
        operands[index] = _sum_out(plan, _diagonal(operand, sizes), others | set(wanted), summation)
    result = operands[0]
    for index, chain_length in zip(range(1, len(operands)), chain_lengths, strict=True):
        needed = {*wanted, *(label for later in operands[index + 1 :] for label in later.labels)}
        result = _multiply(plan, result, operands[index], needed, sizes, chain_length)
    return result.arranged(wanted)


def _expand(subscripts: str, dotted: int) -> list[str]:
    before, dots, after = subscripts.partition("...")
    return [*before, *(map(str, range(-dotted, 0)) if dots else ()), *after]


def _label(x: Tensor, subscripts: str) -> _Labelled:
    labels = _expand(subscripts, x.rank - len(subscripts.replace("...", "")))
    require(len(labels) == x.rank, f"the subscripts {subscripts!r} do not fit rank {x.rank}")
    return _Labelled(x, labels)


def _diagonal(operand: _Labelled, sizes: dict[str, int]) -> _Labelled:
    """One axis a label, at its full size."""
    x = operand.tensor.broadcast_to(tuple(sizes[label] for label in operand.labels))
    strides: Counter[str] = Counter()
    for label, stride in zip(operand.labels, x.strides, strict=True):
        strides[label] += stride
    return _Labelled(x.view([sizes[label] for label in strides], strides.values()), list(strides))


def _sum_out(plan: Plan, operand: _Labelled, needed: set[str], summation: Reducer) -> _Labelled:
    axes = [axis for axis, label in enumerate(operand.labels) if label not in needed]
    if not axes:
        return operand
    kept = [label for label in operand.labels if label in needed]
    return _Labelled(_Labelled(reduce(plan, operand.tensor, axes, summation, 0), operand.labels).arranged(kept), kept)


def _multiply(
    plan: Plan, a: _Labelled, b: _Labelled, needed: set[str], sizes: dict[str, int], chain_length: int
) -> _Labelled:
    # `sizes` is in the order in which the equation first names the labels, which is the order of k.
    shared = [label for label in sizes if label in a.labels and label in b.labels]
    batch, depth = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    width = math.prod(sizes[label] for label in columns)
    right = reshape(plan, b.arranged([*batch, *depth, *columns]), [*(sizes[label] for label in batch + depth), width])
    product = contract(
        plan,
        a.arranged([*batch, *rows, *depth]),
        right,
        batch_axes=len(batch),
        depth_axes=len(depth),
        chain_length=chain_length,
        shape=(*(sizes[label] for label in batch + rows), width),
        epilogue=unchanged,
    )
    labels = [*batch, *rows, *columns]
    return _Labelled(product.split([sizes[label] for label in labels]), labels)
