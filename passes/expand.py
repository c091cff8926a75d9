"""Replaces composite operators by the function bodies that ONNX defines them with. Needs: types.

The bodies come from the installed onnx package, and a test pins their bits. Leaves: types.
"""

import hashlib
from typing import Any

import onnx
import onnx_ir as ir

from atc_det.passes.infer_types import infer_types
from atc_det.passes.inline import inline
from atc_det.passes.reading.load import invalid
from atc_det.passes.support.editing import replace_nodes
from atc_det.passes.support.graphs import SOURCE_NAME, schema_of, sources_of
from atc_det.runtime.execution.delegation import brief
from atc_det.runtime.operators.registry import OPERATORS

# Others have bodies too, but also kernels or better decompositions of ours. Declaring an operator unlists it.
EXPANDED = frozenset(
    """
    AffineGrid Attention BlackmanWindow CausalConvWithState CenterCropPad GeGLU GroupedMatMul HammingWindow HannWindow
    LinearAttention LogCumSumExp NegativeLogLikelihoodLoss Pack RotaryEmbedding SoftmaxCrossEntropyLoss SwiGLU Unpack
    """.split()  # noqa: SIM905
).difference(name for domain, name in OPERATORS if not domain)
_DOMAIN = "atc_det.expanded"


def expand(model: ir.Model, level: int) -> None:
    while True:
        for node in list(model.graph.all_nodes()):
            is_typed = all(value.type for value in node.inputs if value)
            if (
                is_typed
                and node.domain == ""
                and node.op_type in EXPANDED
                and (schema := schema_of(node, model.opset_imports))
            ):
                _call_body(model, node, schema)
        if not model.functions:
            return
        model.opset_imports[_DOMAIN] = 1
        inline(model, level)
        del model.opset_imports[_DOMAIN]
        infer_types(model, level)


def _call_body(model: ir.Model, node: ir.Node, schema: onnx.defs.OpSchema) -> None:
    for name, declared in schema.attributes.items():
        if name not in node.attributes and declared.default_value.type:
            node.attributes[name] = ir.serde.deserialize_attribute(declared.default_value)
    body = onnx.FunctionProto.FromString(_body(node, schema, model.opset_imports[""]))
    wanted = [(name, value) for name, value in zip(body.output, node.outputs, strict=False) if value.name]
    body.output[:] = [name for name, _ in wanted]
    # Nodes with equal bodies share a function, since the inliner compares each function with every other.
    body.domain, body.name = _DOMAIN, f"{node.op_type}_{hashlib.sha256(body.SerializeToString()).hexdigest()}"
    if (body.domain, body.name, "") not in model.functions:
        function = ir.serde.deserialize_function(body)
        function.opset_imports.update(model.opset_imports)
        model.functions[function.identifier()] = function
    call = ir.Node(_DOMAIN, body.name, node.inputs, node.attributes.values(), num_outputs=len(wanted), name=node.name)
    call.metadata_props[SOURCE_NAME] = sources_of(node)[0]
    replace_nodes([node], [call], [value for _, value in wanted])


def _body(node: ir.Node, schema: Any, opset: int) -> bytes:
    if not schema.has_context_dependent_function:
        version = max(v for v in schema.function_opset_versions if v <= opset)
        return bytes(schema.get_function_with_opset_version(version))
    types = [(ir.serde.serialize_value(v).type if v else onnx.TypeProto()).SerializeToString() for v in node.inputs]
    version = max(v for v in schema.context_dependent_function_opset_versions if v <= opset)
    try:
        body = schema.get_context_dependent_function_with_opset_version(
            version, ir.serde.serialize_node(node).SerializeToString(), types
        )
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
        raise invalid(f"node {node.name!r}: {brief(error)}") from None
    if not body:
        raise invalid(f"the inputs and attributes of the {node.op_type} node {node.name!r} do not fit each other")
    return bytes(body)
