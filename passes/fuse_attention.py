"""Fuses MatMul, Softmax and MatMul. Needs: `fuse`, which moves masks and scales into their epilogues, in whatever
form an exporter wrote them. Leaves: AttentionBlock nodes, whose `body` is those three.
"""

import onnx_ir as ir

from atc_det.passes.fuse import produced_by, replace_by_body
from atc_det.passes.support.editing import uses_of
from atc_det.passes.support.graphs import undelegated_graphs
from atc_det.passes.support.names import make_names_unique


def fuse_attention(model: ir.Model, level: int) -> None:
    for graph in list(undelegated_graphs(model.graph)):
        for node in list(graph):
            softmax = _sole_producer(node, "Softmax") if _is_product_of_inputs(node) else None
            scores = softmax and _sole_producer(softmax, "MatMul")
            if softmax and scores and _is_product_of_inputs(scores):
                replace_by_body([scores, softmax, node], "AttentionBlock", level)
    make_names_unique(model)


def _is_product_of_inputs(node: ir.Node) -> bool:
    is_product = any(produced_by(result, "MatMul") for result in node.outputs)
    return is_product and not (node.inputs[1] and node.inputs[1].is_initializer())


def _sole_producer(node: ir.Node, name: str) -> ir.Node | None:
    value = node.inputs[0]
    producer = produced_by(value, name) if value and len(uses_of(value)) == 1 and not value.is_graph_output() else None
    return producer if producer and producer.graph is node.graph else None
