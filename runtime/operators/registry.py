"""Declares operators. An operator is a plain function, and its signature is all that the compiler knows of it.

Positional parameters are the inputs and keyword parameters the attributes, with ONNX's names and defaults. A name
that was an attribute in one opset and an input in another is one positional parameter. An attribute with no
parameter, or with a value outside its `Literal`, is refused when the model is compiled.

An input's annotation says how it arrives: `Tensor`; `Term`, in an elementwise operator, which takes no plan and
returns a `Term`; `Weight`, which may be packed; `Shaped`, whose elements are not read; `Known` or `Ints`, whose
values are read while planning. These keywords are not attributes:

    summation   the level's way to add
    outputs     how many outputs the node has; without it there is one
    epilogue    elementwise work fused after the operator, to apply to its first result

Lowering adds these attributes to the nodes of an operator that has a recipe and asks for them:

    opset          the opset that introduced the node's version of the operator
    chain_length   256 if one of the first two inputs is a weight, else 0
    chain_lengths  the same for each product, where the inputs are multiplied from left to right
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from atc_det.runtime.graph import DOMAIN, ELEMENT_TYPES, FAMILIES
from atc_det.runtime.packing import PackedWeight, Panels
from atc_det.runtime.planning.tensor import BOOL, FLOAT32, Array, DType, Shape, Tensor
from atc_det.runtime.planning.terms import Term

# The newest opset whose definitions these functions follow, and the oldest.
NEWEST_OPSET, OLDEST_OPSET = 29, 7


class Role(Enum):
    TENSOR = auto()
    TERM = auto()
    WEIGHT = auto()
    SHAPED = auto()
    KNOWN = auto()
    INTS = auto()


Weight: TypeAlias = Annotated[Tensor | PackedWeight, Role.WEIGHT]
Shaped: TypeAlias = Annotated[Tensor, Role.SHAPED]
Known: TypeAlias = Annotated[Array, Role.KNOWN]
Ints: TypeAlias = Annotated[Sequence[int], Role.INTS]

ANY_TYPE = frozenset(ELEMENT_TYPES)
COMPUTED_TYPES = ANY_TYPE - {np.dtype(np.float16)}
INTEGERS = frozenset(dtype for dtype in ANY_TYPE if dtype.kind in "iu")
FLOATS = frozenset({FLOAT32})
EXACT_TYPES = INTEGERS | {BOOL}

_SUPPLIED = ("summation", "outputs", "epilogue")
Attributes: TypeAlias = Mapping[str, Any]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Any]
    # The element types that its inputs and outputs may have, `Known` and `Ints` ones aside.
    types: frozenset[DType]
    # Whether its bits are our choice, in which case it is emitted as Det<name> or Strict<name>.
    has_recipe: bool
    # A reason to refuse that the signature cannot express, from the attributes and the input types.
    declines: Callable[[Attributes, Sequence[DType | None]], str | None] | None
    # How its `Weight` is best stored, from the attributes and the weight's shape.
    layout: Callable[[Attributes, Shape], Panels | None] | None

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    @cached_property
    def is_elementwise(self) -> bool:
        return "plan" not in self.parameters

    @cached_property
    def _roles(self) -> list[Role]:
        inputs = [p for name, p in self.parameters.items() if p.kind != p.KEYWORD_ONLY and name != "plan"]
        return [_role(parameter.annotation) for parameter in inputs]

    def role(self, index: int) -> Role:
        return self._roles[min(index, len(self._roles) - 1)]

    def objections(self, attributes: Attributes, inputs: Sequence[DType | None], outputs: int) -> Iterator[str]:
        """Why a node of this operator cannot run on it. Element types are checked by the caller."""
        for name, value in attributes.items():
            if name not in self.parameters or name in _SUPPLIED:
                yield f"the attribute {name!r} is not implemented"
            elif get_origin(allowed := self.parameters[name].annotation) is Literal and value not in get_args(allowed):
                yield f"{name}={value!r} is not implemented"
        is_variadic = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in self.parameters.values())
        if len(inputs) > len(self._roles) and not is_variadic:
            yield f"more than {len(self._roles)} inputs are not implemented"
        if outputs > 1 and "outputs" not in self.parameters:
            yield "outputs after the first are not implemented"
        if self.declines and (reason := self.declines(attributes, inputs)):
            yield reason


def _role(annotation: Any) -> Role:
    for option in (annotation, *get_args(annotation)):
        if get_origin(option) is Annotated:
            role: Role = option.__metadata__[0]
            return role
    return Role.TERM if Term in (annotation, *get_args(annotation)) else Role.TENSOR


OPERATORS: dict[str, Operator] = {}


def operator(
    name: str,
    types: frozenset[DType] = ANY_TYPE,
    *,
    recipe: bool = False,
    declines: Callable[[Attributes, Sequence[DType | None]], str | None] | None = None,
    layout: Callable[[Attributes, Shape], Panels | None] | None = None,
) -> Callable[[F], F]:
    def register(function: F) -> F:
        assert name not in OPERATORS, f"{name} is declared twice"
        OPERATORS[name] = Operator(name, function, types, recipe, declines, layout)
        return function

    return register


def find(domain: str, op_type: str) -> tuple[Operator, int] | None:
    """The operator of an emitted node, and the level that its name stands for (0 for a standard name)."""
    if domain == "":
        found = OPERATORS.get(op_type)
        return (found, 0) if found and not found.has_recipe else None
    for level, prefix in FAMILIES.items():
        found = OPERATORS.get(op_type.removeprefix(prefix))
        if domain == DOMAIN and op_type.startswith(prefix) and found and found.has_recipe:
            return found, level
    return None
