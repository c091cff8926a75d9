"""Chooses each node's arithmetic. This pass decides the bits; no later one changes them. Needs: types and weights.

Leaves: Det* or Strict* nodes where the bits are our choice, standard nodes where IEEE 754 or data movement leaves
none, and delegated nodes. If a level's promise cannot be kept, it refuses the model and names every node at fault.
"""

from collections.abc import Iterator

import onnx
import onnx_ir as ir

from atc_det.passes.delegates import is_random
from atc_det.passes.emit import attributes_of
from atc_det.passes.graphs import IS_DELEGATED, WEIGHT_INPUTS, dtype_of, schema_of, type_name, with_nested
from atc_det.passes.refusals import Refusals, why_onnx_runtime_refuses
from atc_det.runtime.graph import DOMAIN, FAMILIES
from atc_det.runtime.kernels.product import CHAIN_LENGTH
from atc_det.runtime.operators.registry import NEWEST_OPSET, OPERATORS, Operator, Role

# Operators that round nothing and leave no choice, so that level 2 may hand them to ONNX Runtime.
_ROUND_NOTHING = frozenset(
    """
    Compress Concat ConcatFromSequence Constant ConstantOfShape DepthToSpace Equal Expand EyeLike Flatten Gather
    GatherElements GatherND Identity NonZero OneHot Optional OptionalGetElement OptionalHasElement RegexFullMatch
    Reshape ReverseSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    Shape Size Slice SpaceToDepth Split SplitToSequence Squeeze StringConcat StringSplit Tile Transpose Trilu
    Unsqueeze Where
    """.split()  # noqa: SIM905
)


def lower(model: ir.Model, level: int) -> None:
    refusals = Refusals(level)
    for node in model.graph:
        objection = next(_objections(node, model.opset_imports), None)
        if objection is None:
            _rewrite(node, OPERATORS[node.op_type], level, model.opset_imports)
        elif is_random(node):
            refusals.add(node, "its random numbers would not repeat")
        elif level == 2 and not all(n.domain == "" and n.op_type in _ROUND_NOTHING for n in with_nested(node)):
            refusals.add(node, objection)
        elif refusal := why_onnx_runtime_refuses(model, node):
            refusals.add(node, f"{objection}, and {refusal}")
        else:
            node.meta[IS_DELEGATED] = True
    refusals.raise_if_any()
    model.opset_imports[DOMAIN] = 1


def _objections(node: ir.Node, opsets: dict[str, int]) -> Iterator[str]:
    """Why the node cannot run on our kernels."""
    schema, declared = schema_of(node, opsets), OPERATORS.get(node.op_type)
    if node.domain or schema is None or declared is None:
        yield "atc-det has no kernel for it"
        return
    if schema.since_version > NEWEST_OPSET or opsets[""] > onnx.defs.onnx_opset_version():
        yield f"its definition in opset {opsets['']} is newer than this release"
    inputs = [value for i, value in enumerate(node.inputs) if declared.role(i) not in (Role.KNOWN, Role.INTS)]
    for value in (*inputs, *node.outputs):
        # A value has no type only after an unknown operator, which is refused in its own name.
        if value and value.name and value.type and dtype_of(value) not in declared.types:
            yield f"atc-det has no kernel for it on {type_name(value.type)}"
    yield from declared.objections(attributes_of(node), [dtype_of(value) for value in node.inputs], len(node.outputs))


def _rewrite(node: ir.Node, declared: Operator, level: int, opsets: dict[str, int]) -> None:
    schema, weights = schema_of(node, opsets), node.meta.get(WEIGHT_INPUTS, ())
    assert schema is not None
    chains = [CHAIN_LENGTH if all(weights[:index]) or weights[index] else 0 for index in range(1, len(weights))]
    if "opset" in declared.parameters:
        node.attributes.add(ir.AttrInt64("opset", schema.since_version))
    if "chain_length" in declared.parameters:
        node.attributes.add(ir.AttrInt64("chain_length", chains[0]))
    if "chain_lengths" in declared.parameters and chains:
        node.attributes.add(ir.AttrInt64s("chain_lengths", chains))
    if declared.has_recipe:
        node.domain, node.op_type = DOMAIN, FAMILIES[level] + node.op_type
