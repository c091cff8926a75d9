"""Products whose matrices are chosen for each token, as in a mixture of experts."""

from atc_det.passes.decompositions.builder import Builder, Symbol
from atc_det.passes.decompositions.registry import decomposition


@decomposition("GroupedMatMul")
def grouped_matmul(
    op: Builder, x: Symbol, weights: Symbol, groups: Symbol, bias: Symbol | None = None, *, transB: int = 0
) -> Symbol:
    # Through this shape the chosen matrices depend on `x`. So they are no weights, and each product is one chain.
    groups = groups.reshape(x.size(0), groups.size(1))
    chosen = op.Gather(weights, groups)
    rows = op.Expand(x.unsqueeze(1, 2), [groups.shape(), 1, 1])
    y = (rows @ (chosen.transpose(0, 1, 3, 2) if transB else chosen)).squeeze(2)
    return y + op.Gather(bias, groups) if bias else y
