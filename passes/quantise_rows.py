"""At level 2, gives dynamic quantisation a scale for each row of its product, in place of one for the whole batch.

One scale for the batch makes a sample depend on its mates and its padding. The change is made only where the scale
reaches nothing but the rescaling of that product. Leaves: the attribute `per` on those DynamicQuantizeLinear nodes.
"""

import logging

import onnx_ir as ir

_logger = logging.getLogger("atc_det")
_UNITS = {"MatMulInteger": "row", "ConvInteger": "sample"}


def quantise_rows(model: ir.Model, level: int) -> None:
    if level < 2:
        return
    nodes = [node for node in model.graph.all_nodes() if (node.domain, node.op_type) == ("", "DynamicQuantizeLinear")]
    units = {node: _unit(node) for node in nodes}
    for node, unit in units.items():
        if unit:
            node.attributes.add(ir.AttrString("per", unit))
    if changed := sum(map(bool, units.values())):
        _logger.warning(
            "%d DynamicQuantizeLinear nodes take a scale for each row (each sample, for convolutions), not one for the "
            "batch. Results differ a little from ONNX Runtime's.",
            changed,
        )
    if left := [node.name for node, unit in units.items() if not unit]:
        _logger.warning(
            "These DynamicQuantizeLinear nodes feed more than an integer product and its rescaling, so they keep one "
            "scale for the batch, and a sample's result depends on its batch mates and padding: %s",
            ", ".join(map(repr, left)),
        )


def _unit(node: ir.Node) -> str | None:
    y, scale, zero_point = node.outputs
    products = set(y.consumers())
    kinds = {product.op_type if product.domain == "" else "" for product in products}
    if len(kinds) != 1 or not kinds <= _UNITS.keys() or any(value.is_graph_output() for value in node.outputs):
        return None
    (kind,) = kinds
    if set(y.uses()) != {(p, 0) for p in products} or set(zero_point.uses()) != {(p, 2) for p in products}:
        return None
    # Against a vector, the product loses the axis that a scale for each row would broadcast along.
    if any(not (weight := p.inputs[1]) or weight.shape is None or len(weight.shape) < 2 for p in products):
        return None
    return _UNITS[kind] if _only_rescales(scale, products) else None


def _is_sums(value: ir.Value | None, products: set[ir.Node]) -> bool:
    """Whether it is one of the products, cast to float and perhaps with a bias added or a factor applied."""
    maker = value.producer() if value else None
    if maker is None or maker in products:
        return maker is not None
    return maker.op_type in ("Cast", "Mul", "Add") and any(_is_sums(x, products) for x in maker.inputs)


def _only_rescales(scale: ir.Value, products: set[ir.Node]) -> bool:
    for reader, index in scale.uses():
        if (reader.domain, reader.op_type) != ("", "Mul"):
            return False
        other = reader.inputs[1 - index]
        is_weights_scale = other is not None and other.const_value is not None
        if not (_is_sums(other, products) or (is_weights_scale and _only_rescales(reader.outputs[0], products))):
            return False
    return not scale.is_graph_output()
