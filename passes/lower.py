"""Chooses each node's arithmetic. This pass decides the bits; no later one changes them. Needs: types and weights.

Leaves: Det* or Strict* nodes where the bits are our choice, standard nodes where IEEE 754 or data movement leaves
none, and delegated nodes. If a level's promise cannot be kept, it refuses the model and names every node at fault.
"""

from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir as ir

from atc_det.passes.support.graphs import (
    IS_DELEGATED,
    RANDOM_PLACE,
    WEIGHT_INPUTS,
    dtype_of,
    schema_of,
    subgraphs,
    type_name,
)
from atc_det.passes.support.refusals import Refusals, why_not_delegated
from atc_det.passes.writing.emit import attributes_of
from atc_det.runtime.graph import DOMAIN, FAMILIES, NOISE_WORDS, SAMPLE_IDS
from atc_det.runtime.kernels.product import CHAIN_LENGTH
from atc_det.runtime.operators.registry import NEWEST_OPSET, OPERATORS, Attributes, Operator, Role

_TYPED_BY_ONNX = Role.INDICES, Role.KNOWN, Role.INTS
# Their defaults before opset 11, while they were attributes.
_CLIP_BOUNDS = {"min": float(np.finfo(np.float32).min), "max": float(np.finfo(np.float32).max)}


def lower(model: ir.Model, level: int) -> None:
    refusals = Refusals(level)
    _lower_graph(model.graph, model, level, refusals)
    refusals.raise_if_any()
    model.opset_imports[DOMAIN] = 1


def _lower_graph(graph: ir.Graph, model: ir.Model, level: int, refusals: Refusals) -> None:
    for node in graph:
        schema = schema_of(node, model.opset_imports)
        declared = _operator_for(node, schema) if schema and node.domain == "" else None
        objection: str | None = "atc-det has no kernel for it"
        if declared and schema:
            attributes = attributes_of(node, with_graphs=False)
            if declared.declines and (fault := declared.declines(attributes, [*map(dtype_of, node.inputs)])):
                refusals.add(node, fault)
                continue
            objection = next(_objections(node, attributes, declared, schema, model.opset_imports[""]), None)
            if objection is None:
                _rewrite(node, declared, schema, model, level)
                for inner in subgraphs(node):
                    _lower_graph(inner, model, level, refusals)
                continue
        if (reason := why_not_delegated(model, node, level)) is not None:
            refusals.add(node, f"{objection}{reason and ', and '}{reason}")
        node.meta[IS_DELEGATED] = True


def _operator_for(node: ir.Node, schema: onnx.defs.OpSchema) -> Operator | None:
    """A few of ONNX's names stand for two operators."""
    if node.op_type == "Identity" and dtype_of(node.inputs[0]) is None:
        return OPERATORS["Alias"]
    if node.op_type == "BatchNormalization" and node.attributes.get_int("training_mode"):
        return OPERATORS["TrainingBatchNormalization"]
    if node.op_type == "Scan" and schema.since_version < 9:
        return OPERATORS["BatchedScan"]
    return OPERATORS.get(node.op_type)


def _objections(
    node: ir.Node, attributes: Attributes, declared: Operator, schema: onnx.defs.OpSchema, opset: int
) -> Iterator[str]:
    """Why the node cannot run on our kernels."""
    if schema.since_version > NEWEST_OPSET or opset > onnx.defs.onnx_opset_version():
        yield f"its definition in opset {opset} is newer than this release"
    inputs = [value for index, value in enumerate(node.inputs) if declared.role(index) not in _TYPED_BY_ONNX]
    for value in (*inputs, *node.outputs):
        # A value has no type only after an unknown operator, which is refused in its own name.
        if value and value.name and value.type and dtype_of(value) not in declared.types:
            yield f"atc-det has no kernel for it on {type_name(value.type)}"
    yield from declared.objections(attributes, len(node.inputs), len(node.outputs))


def _rewrite(node: ir.Node, declared: Operator, schema: onnx.defs.OpSchema, model: ir.Model, level: int) -> None:
    defaults = {name: each.default for name, each in declared.parameters.items()}
    for name, default in (_CLIP_BOUNDS if declared.name == "Clip" else defaults).items():
        if isinstance(default, float) and name in schema.attributes and name not in node.attributes:
            node.attributes.add(ir.AttrFloat32(name, float(np.float32(default))))  # Also beside float64 tensors.
    weights = node.meta.get(WEIGHT_INPUTS, ())
    leading = (*weights, False).index(False)  # How many inputs are weights before the first that is not.
    chains = [CHAIN_LENGTH if index <= leading or weights[index] else 0 for index in range(1, len(weights))]
    if "opset" in declared.parameters:
        node.attributes.add(ir.AttrInt64("opset", schema.since_version))
    if "chain_length" in declared.parameters:
        node.attributes.add(ir.AttrInt64("chain_length", chains[0]))
    if "chain_lengths" in declared.parameters and chains:
        node.attributes.add(ir.AttrInt64s("chain_lengths", chains))
    if "noise" in declared.parameters:
        node.attributes.add(ir.AttrInt64("place", node.meta[RANDOM_PLACE]))
        _feed_noise(node, model.graph)
    if declared.has_recipe:
        node.domain, node.op_type = DOMAIN, FAMILIES[level] + declared.name


def _feed_noise(node: ir.Node, main: ir.Graph) -> None:
    """As graph inputs, these also keep the node from being folded."""
    if not main.inputs or main.inputs[-1].name != SAMPLE_IDS:
        main.inputs.extend(ir.val(name, ir.DataType.UINT64, [None]) for name in (NOISE_WORDS, SAMPLE_IDS))
    node.resize_inputs(len(node.inputs) + 2)
    for back in 1, 2:
        node.replace_input_with(len(node.inputs) - back, main.inputs[-back])
