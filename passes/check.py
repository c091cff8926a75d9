"""Refuses a model that is not valid ONNX, or is past a limit.

Leaves: nodes in topological order, each with a name, and no initializer among a graph's inputs.
It accepts what ONNX Runtime accepts and onnx.checker does not: unsorted nodes, and inputs with no shape.
"""

import graphlib
from collections import Counter

import onnx
import onnx_ir as ir

from atc_det.passes.reading.limits import enforce_limits
from atc_det.passes.reading.load import invalid
from atc_det.passes.support.graphs import name_of, reads, schema_of
from atc_det.passes.support.names import take_name
from atc_det.runtime.errors import AtcError, Code
from atc_det.runtime.execution.delegation import brief
from atc_det.runtime.ir.declarations import OLDEST_OPSET

# The first version in which an initializer need not be listed among the inputs.
_OLDEST_IR = 4
_BODY = onnx.GraphProto(name="body")


def check(model: ir.Model, level: int) -> None:
    enforce_limits(model)
    graph, opsets = model.graph, model.opset_imports
    if opsets.get("", OLDEST_OPSET) < OLDEST_OPSET:
        _raise_opset(graph, opsets)
    for inner in model.graphs():
        inner.inputs[:] = [value for value in inner.inputs if not value.is_initializer()]
    model.ir_version = max(model.ir_version, _OLDEST_IR)
    declarations = Counter(value.name for value in graph.inputs)
    for value in graph.inputs:
        if declarations[value.name] > 1:
            raise invalid(f"it declares the input {value.name!r} twice")
        if value.type is None:
            raise invalid(f"the input {value.name!r} has no type")
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, dict(opsets)
    for inner in model.graphs():
        _check_graph(inner, context, opsets)
    try:
        graph.sort()
    except ValueError:
        raise invalid(f"its nodes form a cycle{_members_of_cycle(graph)}") from None


def _members_of_cycle(graph: ir.Graph) -> str:
    producers = {node: [*filter(None, map(ir.Value.producer, reads(node)))] for node in graph.all_nodes()}
    try:
        graphlib.TopologicalSorter(producers).prepare()
    except graphlib.CycleError as error:
        names = [repr(node.name) for node in error.args[1]]
        return ": " + " -> ".join(names if len(names) <= 6 else [*names[:4], "...", names[-1]])
    return ""


def _raise_opset(graph: ir.Graph, opsets: dict[str, int]) -> None:
    """An older model is accepted if none of its operators has changed since."""
    pairs = ((schema_of(node, opsets), schema_of(node, opsets | {"": OLDEST_OPSET})) for node in graph.all_nodes())
    if any(old and new and old.since_version != new.since_version for old, new in pairs):
        raise AtcError(
            Code.UNSUPPORTED, f"The model has opset {opsets['']}. Export it with opset {OLDEST_OPSET} or later."
        )
    opsets[""] = OLDEST_OPSET


def _check_graph(graph: ir.Graph, context: onnx.checker.C.CheckerContext, opsets: dict[str, int]) -> None:
    for value in (*(value for node in graph for value in node.inputs if value is not None), *graph.outputs):
        if not (value.producer() or value.is_graph_input() or value.is_initializer()):
            raise invalid(f"nothing gives a value to {value.name!r}")
    for value in graph.initializers.values():
        try:
            assert value.const_value is not None
            value.const_value.numpy()
        except (ValueError, TypeError, AssertionError):
            raise invalid(f"the data of {value.name!r} does not fit its type and shape") from None
    taken, suffixes = {node.name for node in graph if node.name}, Counter[str]()
    for node in graph:
        if not node.name:  # ONNX Runtime refuses two nodes of one name.
            node.name = take_name(next(filter(None, map(name_of, node.outputs)), node.op_type), taken, suffixes)
        if node.domain not in opsets:
            raise invalid(f"it names no opset for the domain {node.domain!r} of node {node.name!r}")
        schema = schema_of(node, opsets)
        if schema and not schema.deprecated:  # Lowering lists all the unknown operators at once.
            try:
                onnx.checker.check_node(_without_bodies(node), context)
            except onnx.checker.ValidationError as error:
                raise invalid(brief(error)) from None


def _without_bodies(node: ir.Node) -> onnx.NodeProto:
    proto = ir.serde.serialize_node(node)
    for attribute in proto.attribute:
        if attribute.HasField("g"):
            attribute.g.CopyFrom(_BODY)
    return proto
