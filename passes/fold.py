"""Constant folding, on the runtime's own kernels so that it changes no bit. Needs: lowering.

A node that would allocate past the limits below is left for the run, which gives the same bits.
"""

from contextlib import suppress
from dataclasses import replace

import onnx_ir as ir

from atc_det.passes.options.request import REQUEST
from atc_det.passes.support.editing import is_used, remove_unused, replace_by_constants
from atc_det.passes.support.graphs import constant_of, operator_of, undelegated_graphs
from atc_det.passes.writing.emit import emit_node
from atc_det.runtime.errors import OperandError
from atc_det.runtime.execution import eager
from atc_det.runtime.ir.element_types import from_runtime

# Always allowed: one result of the first size, and a total growth of the model by the second.
ALWAYS_FOLDED_BYTES, ALWAYS_ADDED_BYTES = 1 << 20, 128 << 20
# Beyond that, both may be this many times the size of the constants they come from, as when 8-bit weights are widened.
LARGEST_GROWTH = 4


def fold(model: ir.Model, level: int) -> None:
    graphs = list(undelegated_graphs(model.graph))
    stored = sum(_size(value) for graph in graphs for value in graph.initializers.values())
    budget = ALWAYS_ADDED_BYTES + LARGEST_GROWTH * stored
    for node in (node for graph in graphs for node in graph):
        is_constant = all(value is None or value.const_value is not None for value in node.inputs)
        if is_constant and (declared := operator_of(node)) and not declared.is_on_host:
            read = min(sum(map(_size, node.inputs)), stored)  # Capped, or a chain of folds could grow exponentially.
            with suppress(OperandError):  # The result is too large, or the node fails in a branch that may never run.
                budget -= _fold_node(model, node, min(max(ALWAYS_FOLDED_BYTES, LARGEST_GROWTH * read), budget))
    remove_unused(model)


def _size(value: ir.Value | None) -> int:
    array = constant_of(value)
    return 0 if array is None else array.nbytes


def _fold_node(model: ir.Model, node: ir.Node, largest_buffer: int) -> int:
    """Returns the bytes that the model grew by."""
    inputs = dict.fromkeys(node.inputs)
    emitted = replace(emit_node(node), numerics=model.meta[REQUEST].numerics)
    results = eager.fold(emitted, [constant_of(value) for value in node.inputs], largest_buffer)
    replace_by_constants(node, [ir.tensor(from_runtime(result)) for result in results])
    growth = sum(map(_size, node.outputs))
    for value in inputs:  # Freed now, so that a chain of folds does not keep every intermediate.
        if value and value.graph and not is_used(value):
            growth -= _size(value)
            del value.graph.initializers[value.name or ""]
            value.const_value = None
    return growth
