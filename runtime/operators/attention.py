"""The node that `passes/fuse_attention.py` makes. ONNX's Attention is expanded first, and then arrives here too."""

from atc_det.runtime.ir.graph import DOMAIN, Graph
from atc_det.runtime.operators.dispatch import bind, plan_node
from atc_det.runtime.operators.normalisation import softmax_axis
from atc_det.runtime.operators.registry import operator
from atc_det.runtime.planning.attention import Product, attend
from atc_det.runtime.planning.expressions import unchanged
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.tensor import Tensor


@operator(
    "AttentionBlock",
    recipe="the product, Softmax and product of its body on whole rows of scores, with the same roundings",
    domain=DOMAIN,
)
def attention_block(plan: Plan, *inputs: Tensor, body: Graph) -> Tensor:
    """`body` is MatMul, Softmax and MatMul. They run one by one where the fused kernel cannot take their shapes."""
    values = dict(zip((value.name for value in body.inputs), inputs, strict=True))
    ((q, k), first), (_, middle), ((_, v), last) = (bind(n, [*map(values.get, n.inputs)]) for n in body.nodes)
    # Not wrapped: a mask may add axes that the product lacks.
    if softmax_axis(middle.get("axis"), middle["opset"]) in (-1, max(q.rank, k.rank) - 1):
        keys, mixed = (
            Product(x, kw["chain_length"], kw.get("epilogue", unchanged)) for x, kw in ((k, first), (v, last))
        )
        if result := attend(plan, q, keys, middle.get("epilogue", unchanged), mixed):
            return result
    for node in body.nodes:
        (values[node.outputs[0]],) = plan_node(plan, node, [values[name] for name in node.inputs])
    return values[body.nodes[-1].outputs[0]]
