"""MatMul, Gemm and the determinant."""

from collections.abc import Sequence

from atc_det.runtime.errors import require
from atc_det.runtime.ir.declarations import Attributes
from atc_det.runtime.ir.element_types import FLOATS, PRODUCT_TYPES
from atc_det.runtime.kernels.interface.abi import EXACT_SUM, TREE_SUM, Reducer
from atc_det.runtime.kernels.interface.names import determinant
from atc_det.runtime.operators import onnx_bodies
from atc_det.runtime.operators.registry import Weight, operator
from atc_det.runtime.packing import Panels
from atc_det.runtime.planning.evaluation import assign, evaluate
from atc_det.runtime.planning.expressions import Epilogue, Expr, expr, unchanged
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import PackedOperand, contract
from atc_det.runtime.planning.tensor import FLOAT64, DType, Shape, Tensor, broadcast
from atc_det.runtime.planning.thin_products import FEW_OUTPUTS, is_thin, split_product


def _panels(is_transposed: int) -> Panels:
    return Panels((0, 1) if is_transposed else (1, 0))


def matrix_layout(attributes: Attributes, shape: Shape) -> Panels | None:
    return _panels(attributes.get("transB", 0)) if len(shape) == 2 and min(shape) > FEW_OUTPUTS else None


@operator("MatMul", PRODUCT_TYPES, recipe="{chains}", layout=matrix_layout)
def matmul(
    plan: Plan,
    a: Tensor,
    b: Weight,
    *,
    chain_length: int,
    summation: Reducer = EXACT_SUM,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    rank = len(b.shape)
    require(a.rank and rank and a.shape[-1] == b.shape[-min(rank, 2)], _mismatch(a, b))
    columns = b.shape[-1:] if rank > 1 else ()
    if isinstance(b, PackedOperand):
        b.require_layout(_panels(False))
    elif rank == 1:
        b = b.split([*b.shape, 1])
    if summation is TREE_SUM and rank <= 2 and is_thin(a, b):
        return split_product(plan, a, b, (*a.shape[:-1], *columns), epilogue)
    batch: Shape = ()
    rows = a.shape[:-1]
    if isinstance(b, Tensor) and rank > 2:
        batch, rows = broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2:-1]
        a, b = a.broadcast_to((*batch, *rows, a.shape[-1])), b.broadcast_to((*batch, *b.shape[-2:]))
    return contract(
        plan,
        a,
        b,
        batch_axes=len(batch),
        depth_axes=1,
        chain_length=chain_length,
        shape=(*batch, *rows, *columns),
        epilogue=epilogue,
        arrange=lambda x: x if columns else x.split([*x.shape, 1]),
    )


def _fraction_of_an_integer(attributes: Attributes, types: Sequence[DType | None]) -> str | None:
    are_whole = all(
        (factor := attributes.get(name, 1.0)).is_integer() and 0 <= factor < 2**31 for name in ("alpha", "beta")
    )
    return None if are_whole or types[0] in FLOATS else "on integers, alpha and beta must be natural numbers"


@operator(
    "Gemm",
    PRODUCT_TYPES,
    recipe="{chains}; then p * alpha + C * beta",
    declines=_fraction_of_an_integer,
    layout=matrix_layout,
    onnx_body=onnx_bodies.gemm,
)
def gemm(
    plan: Plan,
    a: Tensor,
    b: Weight,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    chain_length: int,
    summation: Reducer,
    epilogue: Epilogue = unchanged,
) -> Tensor:
    require(a.rank > 0 and len(b.shape) == 2, _mismatch(a, b))
    a = a.pick([*range(a.rank - 2), -1, -2]) if transA and a.rank > 1 else a
    depth, columns = b.shape[::-1] if transB else b.shape
    require(a.shape[-1] == depth, _mismatch(a, b))
    if isinstance(b, PackedOperand):
        b.require_layout(_panels(transB))
    elif transB:
        b = b.pick([1, 0])
    shape = *a.shape[:-1], columns

    def finish(product: Expr) -> Expr:
        product = product if alpha == 1 else product * alpha
        if c is not None and beta != 0:
            require(broadcast(c.shape, shape) == shape, f"the bias of shape {list(c.shape)} does not fit {list(shape)}")
            product += expr(c) if beta == 1 else expr(c) * beta
        return epilogue(product)

    if summation is TREE_SUM and is_thin(a, b):
        return split_product(plan, a, b, shape, finish)
    return contract(plan, a, b, batch_axes=0, depth_axes=1, chain_length=chain_length, shape=shape, epilogue=finish)


@operator("Det", FLOATS, recipe="Gaussian elimination in float64, with the first largest magnitude as each pivot")
def det(plan: Plan, x: Tensor) -> Tensor:
    require(x.rank >= 2 and x.shape[-1] == x.shape[-2], f"{list(x.shape)} holds no square matrices")
    work, out = plan.empty(x.shape, FLOAT64), plan.empty(x.shape[:-2], FLOAT64)
    assign(plan, work, expr(x).cast(FLOAT64))
    plan.call(determinant.eliminate, out.size, out, work, x.shape[-1])
    return evaluate(plan, expr(out).cast(x.dtype))


def _mismatch(a: Tensor, b: Weight) -> str:
    return f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied"
