"""Level 1's products with few outputs and a long k. They are split along k, by their shapes alone."""

from atc_det.runtime.kernels.interface.abi import TREE_SUM
from atc_det.runtime.planning.evaluation import evaluate, reshape
from atc_det.runtime.planning.expressions import Epilogue, expr, unchanged
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand, columns_of, contract
from atc_det.runtime.planning.reductions import reduce
from atc_det.runtime.planning.tensor import Shape, Tensor

# With no more outputs than this, the lanes go along k. A weight so narrow is not packed: its panel would be padding.
FEW_OUTPUTS = 3
_LONG, _PARTS, _THIN_ROWS, _THIN_COLUMNS = 4096, 16, 24, 64


def is_thin(a: Tensor, b: Tensor | PackedOperand) -> bool:
    depth, columns = a.shape[-1], columns_of(b)
    return depth >= _LONG and 0 < a.size <= _THIN_ROWS * depth and 0 < columns <= _THIN_COLUMNS


def split_product(plan: Plan, a: Tensor, b: Tensor | PackedOperand, shape: Shape, epilogue: Epilogue) -> Tensor:
    """a[rows..., k] by b[k, columns]."""
    depth, columns = a.shape[-1], columns_of(b)
    a = reshape(plan, a, [a.size // depth, depth])
    if isinstance(b, Tensor) and a.shape[0] * columns <= FEW_OUTPUTS:
        products = evaluate(plan, expr(a.split([a.shape[0], 1, depth])) * expr(b.pick([1, 0])))
        return evaluate(plan, epilogue(expr(reshape(plan, reduce(plan, products, [2], TREE_SUM, 0), shape))))

    def part(first: int, count: int, each: int) -> Tensor:
        """The sum of `count` stretches of `each` terms."""
        left = a.narrow(1, first, count * each).split([a.shape[0], count, each]).pick([1, 0, 2])
        right: Tensor | PackedOperand
        if isinstance(b, PackedOperand):
            stretch = b.panels.at(0, 0).narrow(1, first, count * each)
            right = b._replace(
                panels=stretch.split([stretch.shape[0], count, each, stretch.shape[2]]).pick([1, 0, 2, 3])
            )
        else:
            right = b.narrow(0, first, count * each).split([count, each, columns])
        sums = contract(
            plan,
            left,
            right,
            batch_axes=1,
            depth_axes=1,
            chain_length=256,
            shape=(count, a.shape[0], columns),
            epilogue=unchanged,
        )
        return reshape(plan, reduce(plan, sums, [0], TREE_SUM, 0), shape)

    each, rest = divmod(depth, _PARTS)
    total = expr(part(0, _PARTS, each))
    return evaluate(plan, epilogue(total + expr(part(depth - rest, 1, rest)) if rest else total))
