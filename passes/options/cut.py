"""Makes the tensors that `out_nodes` names the outputs, with the bytes that they have in the whole model.

Some passes choose a tensor's arithmetic by who reads it. So `tap` only attaches a node to each tensor, which follows it
through those passes and which they do not count as a reader, and `cut` removes the rest of the graph after them.
"""

import functools
from collections.abc import Callable, Iterable

import onnx_ir as ir
from onnx_ir.passes import common

from atc_det.passes.infer_types import infer_types
from atc_det.passes.options.request import REQUEST
from atc_det.passes.options.resolve_names import tensors_of
from atc_det.passes.support.editing import remove_unused
from atc_det.passes.support.graphs import reads, with_nested
from atc_det.passes.support.names import make_names_unique
from atc_det.runtime.ir.graph import DOMAIN

_TAP = DOMAIN, "Tap"


def tap(model: ir.Model, level: int) -> None:
    """Needs: types, and the source's names. Leaves: Tap nodes, whose results are the graph's last outputs."""
    graph, tensors = model.graph, tensors_of(model.graph)
    for name in model.meta[REQUEST].outputs:
        result = ir.Value(name=f"{name}/tap", type=tensors[name].type, shape=tensors[name].shape)
        graph.append(ir.Node(*_TAP, [tensors[name]], outputs=[result], name=result.name))
        graph.outputs.append(result)
    model.opset_imports[DOMAIN] = 1


def cut(model: ir.Model, level: int) -> None:
    """Leaves: no Tap, and every input, so that feeds made for the whole model still fit."""
    graph = model.graph
    taps = [node for value in graph.outputs if (node := value.producer()) and _is_tap(node)]
    graph.outputs.clear()
    for name, node in zip(model.meta[REQUEST].outputs, taps, strict=True):
        (value,), (result,) = node.inputs, node.outputs
        assert value is not None
        if (value.producer() and not value.is_graph_output()) or (value.is_graph_input() and value.name == name):
            value.shape, result = result.shape, value
        else:
            node.domain, node.op_type = "", "Identity"
        result.name = name
        graph.outputs.append(result)
    del model.opset_imports[DOMAIN]
    remove_unused(model)
    common.RemoveUnusedFunctionsPass()(model)  # type: ignore[no-untyped-call]
    make_names_unique(model)
    if any(value.name and value.type is None for node in graph for value in node.outputs):
        infer_types(model, level)  # An unknown operator beyond the cut may have kept ONNX Runtime from typing these.


def needed_for(values: Iterable[ir.Value], graph: ir.Graph) -> set[ir.Node]:
    """With the nodes of their subgraphs."""
    wanted, needed = set(values), set[ir.Node]()
    for node in reversed(graph):
        if not wanted.isdisjoint(node.outputs):
            needed.update(with_nested(node))
            wanted.update(reads(node))
    return needed


def onlookers(graph: ir.Graph) -> set[ir.Node]:
    """The taps, and the nodes that the source's own outputs do not need."""
    own = [value for value in graph.outputs if not _is_tap(value.producer())]
    return set() if len(own) == len(graph.outputs) else set(graph.all_nodes()) - needed_for(own, graph)


def without_onlookers(run_pass: Callable[[ir.Model, int], None]) -> Callable[[ir.Model, int], None]:
    """Hides them from a pass that replaces no value."""

    @functools.wraps(run_pass)
    def blind(model: ir.Model, level: int) -> None:
        hidden = onlookers(model.graph)
        uses = [
            (node, index, value)
            for node in model.graph.all_nodes()
            if node in hidden
            for index, value in enumerate(node.inputs)
            if value and value.producer() and (_is_tap(node) or value.producer() not in hidden)
        ]
        for node, index, _ in uses:
            node.replace_input_with(index, None)
        run_pass(model, level)
        for node, index, value in uses:
            node.replace_input_with(index, value)

    return blind


def _is_tap(node: ir.Node | None) -> bool:
    return node is not None and (node.domain, node.op_type) == _TAP
