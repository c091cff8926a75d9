"""Chooses the opset of an exported graph: the source's, unless ONNX Runtime could not run that."""

import onnx

from atc_det.inspection.recipes import plain_name
from atc_det.runtime.ir.graph import Graph, Node
from atc_det.runtime.operators.dispatch import operator_of

# ONNX Runtime refuses a model outside these.
_OLDEST, _NEWEST = 7, 28
# Later opsets add element types to these operators, and ONNX Runtime lacks kernels for those versions.
_BEST_SUPPORTED = 21
_NO_LATER_KERNELS = frozenset(
    """
    Bernoulli DequantizeLinear GlobalLpPool MaxRoiPool Multinomial Optional OptionalGetElement OptionalHasElement
    QuantizeLinear RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign
    """.split()  # noqa: SIM905
)


def candidate_opsets(graph: Graph, source: int) -> list[int]:
    """In order of preference. The last has every element type that the graph uses."""
    own, nodes = min(max(source, _OLDEST), _NEWEST), list(graph.all_nodes())
    needs_older = own > _BEST_SUPPORTED and any(plain_name(node) in _NO_LATER_KERNELS for node in nodes)
    return [_BEST_SUPPORTED, own] if needs_older and all(map(_exists_in_best_supported, nodes)) else [own]


def _exists_in_best_supported(node: Node) -> bool:
    if node.delegate:  # Its model imports the oldest opset that has the operator.
        imports = onnx.ModelProto.FromString(node.delegate.model).opset_import
        return all(each.domain or each.version <= _BEST_SUPPORTED for each in imports)
    declared, _ = operator_of(node)
    domain, name = declared.source_key
    if domain or not onnx.defs.has(name, _BEST_SUPPORTED):
        return bool(domain or declared.onnx_body) or not onnx.defs.has(name)
    added = onnx.defs.get_schema(name).attributes.keys() - onnx.defs.get_schema(name, _BEST_SUPPORTED).attributes.keys()
    is_float_modulo = name == "Mod" and not node.attributes.get("fmod")  # Allowed for floats only from opset 28.
    return added.isdisjoint(node.attributes) and not is_float_modulo
