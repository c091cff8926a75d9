"""Merges a product, the Softmax after it and the product after that. Needs: `fuse`, which leaves masks and scales in
their epilogues, however an exporter spells them. Leaves: AttentionBlock nodes, whose `body` is those three.
"""

import onnx_ir as ir

from atc_det.passes.fuse import made_by, replace_by_body
from atc_det.passes.support.editing import uses_of
from atc_det.passes.support.graphs import own_graphs
from atc_det.passes.support.names import make_names_unique
from atc_det.runtime.ir.graph import LEVEL_PREFIXES


def fuse_attention(model: ir.Model, level: int) -> None:
    for graph in list(own_graphs(model.graph)):
        for node in list(graph):
            softmax = _sole_feeder(node, "Softmax") if _is_product_of_inputs(node) else None
            scores = softmax and _sole_feeder(softmax, "MatMul")
            if softmax and scores and _is_product_of_inputs(scores):
                replace_by_body(graph, [scores, softmax, node], f"{LEVEL_PREFIXES[level]}AttentionBlock")
    make_names_unique(model)


def _is_product_of_inputs(node: ir.Node) -> bool:
    is_product = any(made_by(result, "MatMul") for result in node.outputs)
    return is_product and not (node.inputs[1] and node.inputs[1].is_initializer())


def _sole_feeder(node: ir.Node, name: str) -> ir.Node | None:
    value = node.inputs[0]
    maker = made_by(value, name) if value and len(uses_of(value)) == 1 and not value.is_graph_output() else None
    return maker if maker and maker.graph is node.graph else None
