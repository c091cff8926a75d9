"""Checks each node of a loaded artifact against its operator's signature, as far as that needs no feeds."""

import inspect
import reprlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from atc_det.runtime.artifact.bodies import body_objections
from atc_det.runtime.artifact.consistency import visible_constants
from atc_det.runtime.artifact.documents import InconsistentError
from atc_det.runtime.errors import OperandError
from atc_det.runtime.ir.declarations import SUPPLIED, Operator, Role
from atc_det.runtime.ir.element_types import DTYPE_OF_NUMBER
from atc_det.runtime.ir.graph import FAMILIES, NOISE_WORDS, SAMPLE_IDS, Constant, Graph, Node
from atc_det.runtime.kernels.interface.abi import CHAIN_LENGTH
from atc_det.runtime.operators.registry import OPERATORS, find
from atc_det.runtime.packing import PackedWeight
from atc_det.runtime.planning.tensor import FLOAT32, Array

_TYPE_NUMBERS = "to", "dtype", "output_dtype", "output_datatype"


def check_nodes(graph: Graph, level: int) -> None:
    """Raises InconsistentError, or OperandError for an operator that only a later release may have."""
    _check_graph(graph, {}, {value.name: value.dtype is not None for value in graph.inputs}, level)


def _check_graph(graph: Graph, outer: dict[str, Constant], is_tensor: dict[str, bool], level: int) -> None:
    """`is_tensor` says, where it is certain, whether a value is a tensor of numbers, which is all that kernels take."""
    constants = visible_constants(graph, outer)
    is_tensor |= dict.fromkeys(constants, True)
    for node in graph.nodes:
        if node.delegate:
            continue
        declared = _operator(node, level)
        if problem := next(_objections(node, declared, constants, is_tensor), None):
            raise InconsistentError(f"the {node} {problem}")
        for value in node.attributes.values():
            if isinstance(value, Graph):
                _check_graph(value, constants, {n: is_tensor[n] for n in value.captures if n in is_tensor}, level)
        if _signature(declared).gives_sequences or not declared.is_on_host:
            is_tensor.update(dict.fromkeys(filter(None, node.outputs), not declared.is_on_host))


def _operator(node: Node, level: int) -> Operator:
    found = find(node.domain, node.op_type)
    if found and found[1] in (0, level):
        return found[0]
    if any(node.op_type.removeprefix(prefix) in OPERATORS for prefix in ("", *FAMILIES.values())):
        raise InconsistentError(f"the {node}, of the domain {node.domain!r}, does not belong at level {level}")
    raise OperandError(f"this release has no operator {node.op_type!r}")


def _objections(
    node: Node, declared: Operator, constants: dict[str, Constant], is_tensor: dict[str, bool]
) -> Iterator[str]:
    """Only the first is meaningful: each check relies on those before it."""
    signature, attributes, inputs = _signature(declared), node.attributes, node.inputs
    for name, value in attributes.items():
        if name not in signature.attributes:
            yield f"has the unknown attribute {name!r}"
        if not signature.attributes[name](value):
            yield f"cannot have {name}={'a graph' if isinstance(value, Graph) else reprlib.repr(value)}"
    for name in signature.required:
        if name not in attributes:
            yield f"lacks the attribute {name!r}"
    if "place" in attributes:
        if inputs[-2:] != (NOISE_WORDS, SAMPLE_IDS):
            yield "lacks the inputs that its random numbers follow from"
        inputs = inputs[:-2]
    if "epilogue" in attributes:
        own = len(inputs) + 1 - len(attributes["epilogue"].inputs)
        if not 0 < own <= len(inputs) or "" in inputs[own:] or len(node.outputs) != 1:
            yield "has inputs or outputs that do not fit its epilogue"
        inputs = inputs[:own]
    yield from _arity_objections(node, inputs, declared)
    if signature.has_bodies:
        yield from body_objections(node, declared)
    # Types are not known yet, and no operator declines for the sake of float32.
    if declared.declines and (reason := declared.declines(attributes, [FLOAT32] * len(inputs))):
        yield f"has no defined result: {reason}"
    for index, name in enumerate(node.inputs):
        if not declared.is_on_host and is_tensor.get(name) is False:
            yield f"cannot take {name!r}, which is no tensor of numbers"
        if declared.is_on_host and is_tensor.get(name) and get_origin(declared.annotation(index)) is list:
            yield f"cannot take {name!r}, which is no sequence"
        if (stored := constants.get(name)) is not None:
            yield from _constant_objections(node, declared, index, stored, is_own=index < len(inputs))


def _arity_objections(node: Node, inputs: Sequence[str], declared: Operator) -> Iterator[str]:
    named, is_variadic = _signature(declared).inputs, _signature(declared).is_variadic
    for index, (name, is_required, may_be_omitted) in enumerate(named):
        if index >= len(inputs):
            if is_required and name not in node.attributes:
                yield f"lacks the input {name!r}"
        elif name in node.attributes:
            yield f"has {name!r} both as an input and as an attribute"
        elif not inputs[index] and not may_be_omitted:
            yield f"lacks the input {name!r}"
    rest = inputs[len(named) :]
    if (not all(rest) or not (named or rest)) if is_variadic else rest:
        yield f"cannot take the inputs {reprlib.repr(list(inputs))}"
    if len(node.outputs) not in declared.output_counts:
        yield f"cannot have {len(node.outputs)} outputs"


def _constant_objections(node: Node, declared: Operator, index: int, stored: Constant, is_own: bool) -> Iterator[str]:
    if is_own and stored.dtype not in declared.accepted(index)[1]:
        yield f"cannot take the constant {node.inputs[index]!r}, of type {stored.dtype}"
    if isinstance(stored, PackedWeight):
        if not (is_own and declared.layout and declared.role(index) is Role.WEIGHT):
            yield f"cannot take {node.inputs[index]!r} as a packed weight"
        # None only says that this release would not pack it. Planning checks the layout again.
        elif declared.layout(node.attributes, stored.shape) not in (None, stored.layout):
            yield f"cannot take {node.inputs[index]!r} packed as {stored.layout}"


class _Signature(NamedTuple):
    """Each of `inputs` is a name, whether it must be listed, and whether it may be listed as omitted."""

    inputs: list[tuple[str, bool, bool]]
    is_variadic: bool
    attributes: dict[str, Callable[[Any], bool]]
    required: list[str]
    has_bodies: bool
    gives_sequences: bool


@cache
def _signature(declared: Operator) -> _Signature:
    inputs, attributes, required = [], dict[str, Callable[[Any], bool]](), []
    for name, parameter in declared.parameters.items():
        if name in ("plan", "host", *SUPPLIED) or parameter.kind == parameter.VAR_POSITIONAL:
            continue
        is_required, forms = parameter.default is parameter.empty, _forms(parameter.annotation)
        if parameter.kind != parameter.KEYWORD_ONLY:
            inputs.append((name, is_required, NoneType in forms or Any in forms))
        elif is_required:
            required.append(name)
        if parameter.kind == parameter.KEYWORD_ONLY or not declared.is_on_host:
            attributes[name] = _test_of(name, parameter, declared)
    if "epilogue" in declared.parameters:
        attributes["epilogue"] = lambda value: isinstance(value, Graph)
    if "noise" in declared.parameters:
        attributes["place"] = lambda value: type(value) is int and value >= 0
        required.append("place")
    returned = inspect.signature(declared.function).return_annotation
    return _Signature(
        inputs,
        any(parameter.kind == parameter.VAR_POSITIONAL for parameter in declared.parameters.values()),
        attributes,
        required,
        "epilogue" in attributes or any(parameter.annotation is Graph for parameter in declared.parameters.values()),
        returned == (list[list[Array]] if "outputs" in declared.parameters else list[Array]),
    )


def _forms(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _test_of(name: str, parameter: inspect.Parameter, declared: Operator) -> Callable[[Any], bool]:
    if name in _TYPE_NUMBERS and not declared.is_on_host:
        return lambda value: type(value) is int and (value in DTYPE_OF_NUMBER or value == parameter.default)
    if name == "chain_length":
        return _is_chain_length
    if name == "chain_lengths":
        return lambda value: type(value) is tuple and all(map(_is_chain_length, value))
    tests = [_test_of_form(form) for form in _forms(parameter.annotation)]
    return tests[0] if len(tests) == 1 else lambda value: any(test(value) for test in tests)


def _is_chain_length(value: Any) -> bool:
    return type(value) is int and value in (0, CHAIN_LENGTH)


def _test_of_form(form: Any) -> Callable[[Any], bool]:
    origin, arguments = get_origin(form), get_args(form)
    if origin is Annotated:  # As an attribute, what is read while planning is a list of floats.
        return _test_of_form(Sequence[float] if arguments[1] is Role.KNOWN else arguments[0])
    if origin is Literal:
        return lambda value: type(value) is type(arguments[0]) and value in arguments
    if origin is Sequence:
        return lambda value: type(value) is tuple and all(type(item) is arguments[0] for item in value)
    kind = np.ndarray if form == Array else form
    return lambda value: type(value) is kind
