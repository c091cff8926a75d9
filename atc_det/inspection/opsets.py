"""Chooses the opset of an exported graph: the source's, unless ONNX Runtime could not run that."""

import onnx

from atc_det.inspection.recipes import plain_name
from atc_det.runtime.ir.graph import Graph, Node
from atc_det.runtime.operators.dispatch import operator_of

# ONNX Runtime refuses a model outside these.
_OLDEST, _NEWEST = 7, 28
# Later opsets add element types to these operators, and ONNX Runtime lacks kernels for those versions.
_FULLEST = 21
_LEFT_BEHIND = frozenset(
    """
    Bernoulli DequantizeLinear GlobalLpPool MaxRoiPool Multinomial Optional OptionalGetElement OptionalHasElement
    QuantizeLinear RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign
    """.split()  # noqa: SIM905
)


def candidate_opsets(graph: Graph, source: int) -> list[int]:
    """The best first. The last has every element type that the graph uses."""
    own, nodes = min(max(source, _OLDEST), _NEWEST), list(graph.all_nodes())
    gains = own > _FULLEST and any(plain_name(node) in _LEFT_BEHIND for node in nodes)
    return [_FULLEST, own] if gains and all(map(_is_in_fullest, nodes)) else [own]


def _is_in_fullest(node: Node) -> bool:
    if node.delegate:  # Its model has the oldest opset that will do.
        imports = onnx.ModelProto.FromString(node.delegate.model).opset_import
        return all(each.domain or each.version <= _FULLEST for each in imports)
    declared, _ = operator_of(node)
    domain, name = declared.source_key
    if domain or not onnx.defs.has(name, _FULLEST):
        return bool(domain or declared.onnx_body) or not onnx.defs.has(name)
    added = onnx.defs.get_schema(name).attributes.keys() - onnx.defs.get_schema(name, _FULLEST).attributes.keys()
    is_float_modulo = name == "Mod" and not node.attributes.get("fmod")  # As it may be, from opset 28.
    return added.isdisjoint(node.attributes) and not is_float_modulo
