"""Replaces composite operators by their decompositions. Needs: types. Leaves: types."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, get_args, get_origin

import onnx_ir as ir

from atc_det.passes.check import check
from atc_det.passes.decompositions.builder import Builder, Symbol
from atc_det.passes.decompositions.registry import DECOMPOSITIONS
from atc_det.passes.infer_types import infer_types
from atc_det.passes.reading.load import invalid
from atc_det.passes.support.editing import replace_by_values
from atc_det.passes.support.graphs import SOURCE_NAME, name_of, schema_of, sources_of, subgraphs, with_nested
from atc_det.passes.support.names import take_name
from atc_det.runtime.errors import OperandError, require
from atc_det.runtime.ir.declarations import NEWEST_OPSET
from atc_det.runtime.operators.registry import OPERATORS

# Those of the default domain. Declaring an operator with a kernel unlists it.
EXPANDED = frozenset(name for domain, name in DECOMPOSITIONS.keys() - OPERATORS.keys() if domain == "")


def expand(model: ir.Model, level: int) -> None:
    # A node that follows an operator of another domain may get its types only once that one is expanded.
    while nodes := [node for node in model.graph.all_nodes() if _can_expand(node, model.opset_imports)]:
        unique = partial(take_name, taken=set(_names(model)), suffixes=Counter[str]())
        for node in nodes:
            try:
                _expand(node, model.opset_imports[""], unique)
            except OperandError as error:
                raise invalid(f"in the {node.op_type} node {sources_of(node)[0]!r}, {error}") from None
        check(model, level)
        infer_types(model, level)


def _can_expand(node: ir.Node, opsets: dict[str, int]) -> bool:
    """Lowering refuses the others, or delegates them."""
    function = None if (node.domain, node.op_type) in OPERATORS else DECOMPOSITIONS.get((node.domain, node.op_type))
    if function is None or not all(isinstance(value.type, ir.TensorType) for value in node.inputs if value):
        return False
    if node.domain == "":
        schema = schema_of(node, opsets)
        if schema is None or schema.since_version > NEWEST_OPSET:
            return False
    return node.attributes.keys() <= {*inspect.getfullargspec(function).kwonlyargs}


def _names(model: ir.Model) -> Iterator[str]:
    for graph in model.graphs():
        yield from (*map(name_of, graph.inputs), *graph.initializers)
        for node in graph:
            yield from (node.name or "", *map(name_of, node.outputs))


def _expand(node: ir.Node, opset: int, unique: Callable[[str], str]) -> None:
    function = DECOMPOSITIONS[node.domain, node.op_type]
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    for name, value in attributes.items():
        choices = _choices(function.__annotations__[name])
        require(not choices or value in choices, f"{name} is {value!r} and not one of {list(choices)}")
    op = Builder(opset, [bool(value.name) for value in node.outputs])
    results = function(op, *(value and Symbol(op, value) for value in node.inputs), **attributes)
    values = [results.value] if isinstance(results, Symbol) else [each.value for each in results]
    copies = replace_by_values(node, op.nodes, values)
    for new in (inner for outer in op.nodes for inner in with_nested(outer)):
        for value in (*new.outputs, *(value for body in subgraphs(new) for value in body.inputs)):
            value.name = unique(f"{node.name}/{new.op_type}")
    for new in (inner for outer in (*op.nodes, *copies) for inner in with_nested(outer)):
        new.name = unique(f"{node.name}/{new.op_type}")
        new.metadata_props[SOURCE_NAME] = sources_of(node)[0]


def _choices(annotation: Any) -> tuple[Any, ...]:
    literals = (each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal)
    return get_args(next(literals, None))
