"""Computes a node of constants with the kernels that a run would use, so that folded equals unfolded."""

from collections.abc import Sequence

from atc_det.runtime.ir.graph import Node
from atc_det.runtime.operators.dispatch import plan_node
from atc_det.runtime.planning.evaluation import publish
from atc_det.runtime.planning.plan import EagerPlan
from atc_det.runtime.planning.team import standard_float_mode
from atc_det.runtime.planning.tensor import Array, constant


def fold(node: Node, inputs: Sequence[Array | None], largest_buffer: int) -> list[Array]:
    """Raises OperandError if the node cannot run, or needs a buffer of more than `largest_buffer` bytes."""
    plan = EagerPlan(largest_buffer)
    with standard_float_mode():
        results = plan_node(plan, node, [None if array is None else constant(array) for array in inputs])
        return [publish(plan, result).value() for result in results]
