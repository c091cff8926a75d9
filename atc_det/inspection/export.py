"""An artifact's graph as an ONNX model, for viewers such as Netron."""

from collections.abc import Mapping
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from atc_det.runtime.artifact import Artifact
from atc_det.runtime.element_types import from_runtime
from atc_det.runtime.graph import WHOLE_MODEL, Constant, Delegate, Graph, Node, ValueInfo
from atc_det.runtime.packing import PackedWeight

# The first version that has metadata on nodes.
_OLDEST_IR = 10


def to_onnx(artifact: Artifact) -> ir.Model:
    graph, manifest = artifact.graph, artifact.manifest
    if graph.nodes and graph.nodes[0].op_type == WHOLE_MODEL and (delegate := graph.nodes[0].delegate):
        return _parse(delegate, graph.constants)
    opsets = [onnx.helper.make_opsetid(*opset) for opset in manifest.opsets.items()]
    ir_version = max(_OLDEST_IR, onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    model = ir.Model(_graph(graph, {}), ir_version=ir_version, producer_name=manifest.producer)
    model.opset_imports.update(manifest.opsets)
    common.NameFixPass()(model)
    return model


def _parse(delegate: Delegate, constants: Mapping[str, Constant]) -> ir.Model:
    model = ir.serde.deserialize_model(onnx.ModelProto.FromString(delegate.model))
    for name in constants.keys() & set(delegate.weights):
        model.graph.initializers[name].const_value = _tensor(constants[name])
    return model


def _tensor(constant: Constant) -> ir.TensorProtocol:
    return ir.tensor(constant.unpacked() if isinstance(constant, PackedWeight) else from_runtime(constant))


def _type(name: str) -> ir.TypeProtocol | None:
    kind, _, inner = name.removesuffix(")").partition("(")
    if kind == "tensor":
        return ir.TensorType(ir.DataType[inner.upper()])
    element = _type(inner) if inner else None
    return element and (ir.SequenceType(element) if kind == "seq" else ir.OptionalType(element))


def _declare(value: ir.Value, info: ValueInfo) -> ir.Value:
    value.type = _type(info.type)
    value.shape = None if info.shape is None else ir.Shape(info.shape)
    return value


def _graph(source: Graph, outer: Mapping[str, ir.Value]) -> ir.Graph:
    inputs = [_declare(ir.Value(name=info.name), info) for info in source.inputs]
    graph = ir.Graph(inputs, [], nodes=[], name="graph")
    values = {**outer, **{info.name: value for info, value in zip(source.inputs, inputs, strict=True)}}
    for name, constant in source.constants.items():
        values[name] = ir.val(name, const_value=_tensor(constant))
        graph.register_initializer(values[name])
    for node in source.nodes:
        if node.delegate:
            _add_delegated(graph, node, node.delegate, values)
        else:
            attributes = {name: _attribute(name, value, values) for name, value in node.attributes.items()}
            _add(graph, node, [values.get(name) for name in node.inputs], attributes, node.outputs, values)
    graph.outputs.extend(_declare(values[info.name], info) for info in source.outputs)
    return graph


def _attribute(name: str, value: Any, values: Mapping[str, ir.Value]) -> Any:
    if isinstance(value, tuple) and not value:
        return ir.AttrInt64s(name, ())
    if name == "type" and (declared := _type(value)):
        return ir.AttrTypeProto(name, ir.TypeAndShape(declared, None))
    if isinstance(value, Graph):
        return _graph(value, values)
    return _tensor(value) if hasattr(value, "dtype") else value


def _add(
    graph: ir.Graph,
    node: Node,
    inputs: list[ir.Value | None],
    attributes: Mapping[str, Any],
    outputs: tuple[str, ...],
    values: dict[str, ir.Value],
) -> ir.Node:
    if node.op_type == "Loop":  # ONNX wants these two inputs listed even if they are omitted.
        inputs = inputs + [None] * (2 - len(inputs))
    results = [ir.Value(name=name) for name in outputs]
    name = node.sources[0] if node.sources else None
    added = ir.node(node.op_type, inputs, attributes, domain=node.domain, outputs=results, name=name)
    added.metadata_props["atc_det.sources"] = "\n".join(node.sources)
    graph.append(added)
    values.update((name, result) for name, result in zip(outputs, results, strict=True) if name)
    return added


def _add_delegated(graph: ir.Graph, node: Node, delegate: Delegate, values: dict[str, ir.Value]) -> None:
    inner = _parse(delegate, {}).graph
    for name, value in inner.initializers.items():
        if name not in values:  # Of a type that only delegates store.
            values[name] = ir.val(name, const_value=value.const_value)
            graph.register_initializer(values[name])
    for original in inner:
        for value in (*inner.inputs, *inner.initializers.values()):
            value.replace_all_uses_with(values[value.name or ""])
        outputs = tuple(value.name or "" for value in original.outputs)
        added = _add(graph, node, list(original.inputs), original.attributes, outputs, values)
        added.metadata_props["atc_det.runs_on"] = "ONNX Runtime"
