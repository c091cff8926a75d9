"""Computes nodes of constants ahead, on the runtime's own kernels, so that folded equals unfolded. Needs: lowering."""

from contextlib import suppress

import onnx_ir as ir
from onnx_ir.passes import common

from atc_det.passes.emit import emit_node
from atc_det.passes.graphs import constant_of, make_constant, operator_of, own_graphs
from atc_det.runtime.element_types import from_runtime
from atc_det.runtime.errors import OperandError
from atc_det.runtime.execution import folding

# A result may be this large whatever its inputs, or this many times their size, as when 8-bit weights are widened.
_ALWAYS_FOLDED_BYTES, _LARGEST_GROWTH = 1 << 20, 4


def fold(model: ir.Model, level: int) -> None:
    for graph in own_graphs(model.graph):
        for node in graph:
            is_constant = all(value is None or value.const_value is not None for value in node.inputs)
            if is_constant and (declared := operator_of(node)) and not declared.is_on_host:
                with suppress(OperandError):  # Too large, or wrong in a branch that may never run.
                    _fold_node(graph, node)
    common.RemoveUnusedNodesPass()(model)


def _fold_node(graph: ir.Graph, node: ir.Node) -> None:
    arrays = [constant_of(value) for value in node.inputs]
    limit = max(_ALWAYS_FOLDED_BYTES, _LARGEST_GROWTH * sum(array.nbytes for array in arrays if array is not None))
    for value, result in zip(node.outputs, folding.fold(emit_node(node), arrays, limit), strict=True):
        if value.name:
            make_constant(graph, value, ir.tensor(from_runtime(result)))
    inputs = set(node.inputs)
    graph.remove(node, safe=True)
    for used in inputs:  # At once, so that a chain of folds does not hold every step in memory.
        if used and used.graph and not used.uses() and not used.is_graph_output():
            del used.graph.initializers[used.name or ""]
