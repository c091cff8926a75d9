"""Fuses the decomposed LayerNormalization that exporters write. Needs: folding.

The operator performs exactly these roundings: d = x - mean(x), then d / sqrt(mean(d * d) + epsilon). The scale and
bias that follow become its epilogue.
"""

import numpy as np
import onnx_ir as ir

from atc_det.passes.fuse import produced_by, replace_group
from atc_det.passes.support.graphs import constant_of, undelegated_graphs
from atc_det.runtime.ir.graph import DOMAIN
from atc_det.runtime.operators.registry import OPERATORS


def fuse_norms(model: ir.Model, level: int) -> None:
    for graph in undelegated_graphs(model.graph):
        for node in list(graph):
            if node.graph and (found := _match(node)):
                nodes, x, epsilon = found
                domain, op_type = OPERATORS[DOMAIN, "Standardise"].emitted_as(level)
                replace_group(nodes, ir.node(op_type, [x], {"epsilon": epsilon}, domain=domain, name=node.name))


def _scalar(value: ir.Value | None) -> float | None:
    """Shape [1] counts too: the other operand has rank 1 or more, so broadcasting changes no shape."""
    array = constant_of(value)
    return float(array.item()) if array is not None and array.size == 1 and array.ndim <= 1 else None


def _mean_of(value: ir.Value | None) -> ir.Node | None:
    """A mean over the last axis alone, which keeps that axis."""
    node = produced_by(value, "ReduceMean")
    if node is None or not node.attributes.get_int("keepdims", True):
        return None
    axes = constant_of(node.inputs[1]) if len(node.inputs) > 1 else node.attributes.get_ints("axes")
    shape = node.inputs[0].shape if node.inputs[0] else None
    return node if axes is not None and np.ravel(axes).tolist() == [-1] and (shape is None or len(shape)) else None


def _match(divide: ir.Node) -> tuple[list[ir.Node], ir.Value, float] | None:
    if not produced_by(divide.outputs[0], "Div") or divide.outputs[0].dtype != ir.DataType.FLOAT:
        return None
    centre, root = produced_by(divide.inputs[0], "Sub"), produced_by(divide.inputs[1], "Sqrt")
    if not (centre and root and (mean := _mean_of(centre.inputs[1])) and (add := produced_by(root.inputs[0], "Add"))):
        return None
    variance, epsilon, x = _mean_of(add.inputs[0]), _scalar(add.inputs[1]), centre.inputs[0]
    if not (variance and x and mean.inputs[0] is x and (square := produced_by(variance.inputs[0], "Pow", "Mul"))):
        return None
    (deviation,), (base, other) = centre.outputs, square.inputs
    is_square = base is deviation and (other is deviation if square.op_type == "Mul" else _scalar(other) == 2)
    nodes = [mean, centre, square, variance, add, root, divide]
    is_closed = all(
        node.graph is divide.graph and not node.outputs[0].is_graph_output() and {*node.successors()} <= {*nodes}
        for node in nodes[:-1]
    )
    return (nodes, x, epsilon) if is_square and is_closed and epsilon is not None else None
