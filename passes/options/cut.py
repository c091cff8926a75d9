"""Makes the tensors that `out_nodes` names the outputs, with the bytes that they have in the whole model.

The passes that decide bits run on the whole model, and rename or remove tensors. So `tap` first adds an output for
each of these tensors, which keeps it alive through those passes, and `cut` removes the rest of the graph after them.
"""

import onnx_ir as ir
from onnx_ir.passes import common

from atc_det.passes.infer_types import infer_types
from atc_det.passes.options.request import REQUEST
from atc_det.passes.options.resolve_names import tensors_of
from atc_det.passes.support.editing import remove_unused
from atc_det.passes.support.names import make_names_unique
from atc_det.runtime.ir.graph import DOMAIN


def tap(model: ir.Model, level: int) -> None:
    """Needs: types, and the source's names. Leaves: Tap nodes, whose results are the graph's last outputs."""
    graph, tensors = model.graph, tensors_of(model.graph)
    for name in model.meta[REQUEST].outputs:
        result = ir.Value(name=f"{name}/tap", type=tensors[name].type, shape=tensors[name].shape)
        graph.append(ir.Node(DOMAIN, "Tap", [tensors[name]], outputs=[result], name=result.name))
        graph.outputs.append(result)
    model.opset_imports[DOMAIN] = 1


def cut(model: ir.Model, level: int) -> None:
    """Leaves: no Tap, and every input, so that feeds made for the whole model still fit."""
    graph, names = model.graph, model.meta[REQUEST].outputs
    taps = [node for value in graph.outputs[-len(names) :] if (node := value.producer())]
    graph.outputs.clear()
    for name, node in zip(names, taps, strict=True):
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
