"""Declares operators. An operator is a plain function, and its signature is all that the compiler knows of it.

Positional parameters are the inputs and keyword parameters the attributes, with ONNX's names and defaults. A name
that was an attribute in one opset and an input in another is one positional parameter. An attribute with no
parameter, or with a value outside its `Literal`, is refused when the model is compiled. Loading an artifact checks
the attributes' types against the annotations, and planning checks each input's element type against `types`. The
function itself must `require` the ranks, shapes and equal types that its kernels rely on.

An input's annotation says how it arrives: `Tensor`; `Term`, in an elementwise operator, which takes no plan and
returns a `Term`; `Weight`, which may be packed; `Indices`, a tensor of integers whatever the operator's types;
`Shaped`, whose elements are not read; `Known` or `Ints`, whose values are read while planning. An operator that takes
a `host` in place of the plan runs in Python between segments, on arrays. These keywords are not attributes:

    summation   the level's way to add
    outputs     how many outputs the node has; without it there is one
    epilogue    elementwise work fused after the operator, to apply to its first result
    noise       what a random operator's numbers follow from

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
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar, get_args, get_origin

from atc_det.runtime.element_types import ELEMENT_TYPES, HALVES, dtype_name
from atc_det.runtime.errors import OperandError
from atc_det.runtime.graph import DOMAIN, FAMILIES, Graph
from atc_det.runtime.packing import Panels
from atc_det.runtime.planning.products import Panelled
from atc_det.runtime.planning.tensor import BOOL, FLOAT32, FLOAT64, Array, DType, Shape, Tensor
from atc_det.runtime.planning.terms import Term

# The newest opset whose definitions these functions follow, and the oldest.
NEWEST_OPSET, OLDEST_OPSET = 29, 7


class Role(Enum):
    TENSOR = auto()
    TERM = auto()
    WEIGHT = auto()
    INDICES = auto()
    SHAPED = auto()
    KNOWN = auto()
    INTS = auto()


Weight: TypeAlias = Annotated[Tensor | Panelled, Role.WEIGHT]
Indices: TypeAlias = Annotated[Tensor, Role.INDICES]
Shaped: TypeAlias = Annotated[Tensor, Role.SHAPED]
Known: TypeAlias = Annotated[Array, Role.KNOWN]
Ints: TypeAlias = Annotated[Sequence[int], Role.INTS]

# None stands for strings, sequences and optionals.
Types: TypeAlias = frozenset[DType | None]
ANY_TYPE: Types = frozenset(ELEMENT_TYPES)
EVERYTHING = ANY_TYPE | {None}
# The compiler converts float16 and bfloat16 for an operator that takes float32 and not them.
COMPUTED_TYPES = ANY_TYPE - HALVES
INTEGERS: Types = frozenset(dtype for dtype in ELEMENT_TYPES if dtype.kind in "iu")
FLOATS: Types = frozenset({FLOAT32, FLOAT64})
NUMBERS = FLOATS | INTEGERS
EXACT_TYPES = INTEGERS | {BOOL}
PRODUCT_TYPES = frozenset(dtype for dtype in ELEMENT_TYPES if dtype.itemsize >= 4)


class Host(Protocol):
    def run(self, graph: Graph, inputs: Sequence[Any], iteration: int | None = None) -> list[Any]:
        """Runs one of the node's subgraphs. Its random operators draw other numbers in each `iteration`."""


class Noise(NamedTuple):
    """`words` are the seed, the stream and the iteration of each enclosing loop. No `sample_ids` means row numbers."""

    place: int
    words: Tensor
    sample_ids: Tensor


SUPPLIED = ("summation", "outputs", "epilogue", "noise")
Attributes: TypeAlias = Mapping[str, Any]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    function: Callable[..., Any]
    # The element types that its inputs and outputs may have, `Indices`, `Known` and `Ints` ones aside.
    types: Types
    # Where its bits are our choice, that choice in a sentence. It is then emitted as Det<name> or Strict<name>.
    # `inspect` shows it; {chains}, {unit} and {scatter} stand for what a node's attributes say.
    recipe: str
    # Why a node has no well-defined result, from its attributes and input types. Level 1 does not delegate it either.
    declines: Callable[[Attributes, Sequence[DType | None]], str | None] | None
    # How its `Weight` is best stored, from the attributes and the weight's shape.
    layout: Callable[[Attributes, Shape], Panels | None] | None
    # How many outputs its nodes may have.
    output_counts: range

    @property
    def has_recipe(self) -> bool:
        return bool(self.recipe)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    @cached_property
    def is_elementwise(self) -> bool:
        return "plan" not in self.parameters and not self.is_on_host

    @cached_property
    def is_on_host(self) -> bool:
        return "host" in self.parameters

    @cached_property
    def _annotations(self) -> list[Any]:
        inputs = [p for name, p in self.parameters.items() if p.kind != p.KEYWORD_ONLY and name not in ("plan", "host")]
        return [parameter.annotation for parameter in inputs]

    def annotation(self, index: int) -> Any:
        """Of an input."""
        return self._annotations[min(index, len(self._annotations) - 1)]

    @cached_property
    def _roles(self) -> list[Role]:
        return [*map(_role, self._annotations)]

    def role(self, index: int) -> Role:
        return self.accepted(index)[0]

    @cached_property
    def _accepted(self) -> list[tuple[Role, Types]]:
        fixed = {Role.INDICES: INTEGERS, Role.INTS: INTEGERS, Role.KNOWN: COMPUTED_TYPES}
        return [(role, fixed.get(role, self.types)) for role in self._roles or [Role.TENSOR]]

    def accepted(self, index: int) -> tuple[Role, Types]:
        """An input's role, and the element types that it may have."""
        accepted = self._accepted
        return accepted[index if index < len(accepted) else -1]

    def objections(self, attributes: Attributes, inputs: int, outputs: int) -> Iterator[str]:
        """Why a node of this operator cannot run on it. Element types are checked by the caller."""
        for name, value in attributes.items():
            if name not in self.parameters or name in SUPPLIED:
                yield f"the attribute {name!r} is not implemented"
            elif get_origin(allowed := self.parameters[name].annotation) is Literal and value not in get_args(allowed):
                yield f"{name}={value!r} is not implemented"
        is_variadic = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in self.parameters.values())
        if inputs > len(self._roles) and not is_variadic:
            yield f"more than {len(self._roles)} inputs are not implemented"
        if outputs > 1 and "outputs" not in self.parameters:
            yield "outputs after the first are not implemented"


def require_one_type(*operands: Tensor | Panelled | None) -> None:
    """A copy moves bytes, and trusts its source to be as wide as its target."""
    types = {x.dtype for x in operands if x is not None}
    if len(types) > 1:
        raise OperandError(f"operands of types {' and '.join(sorted(map(dtype_name, types)))} do not match")


def _role(annotation: Any) -> Role:
    for option in (annotation, *get_args(annotation)):
        if get_origin(option) is Annotated:
            role: Role = option.__metadata__[0]
            return role
    return Role.TERM if Term in (annotation, *get_args(annotation)) else Role.TENSOR


OPERATORS: dict[str, Operator] = {}


def operator(
    name: str,
    types: Types = ANY_TYPE,
    *,
    recipe: str = "",
    declines: Callable[[Attributes, Sequence[DType | None]], str | None] | None = None,
    layout: Callable[[Attributes, Shape], Panels | None] | None = None,
    outputs: tuple[int, int] = (1, 2**31),
) -> Callable[[F], F]:
    """`outputs` is the fewest and the most that a node may have, where the function takes that keyword."""

    def register(function: F) -> F:
        assert name not in OPERATORS, f"{name} is declared twice"
        fewest, most = outputs if "outputs" in inspect.signature(function).parameters else (1, 1)
        OPERATORS[name] = Operator(name, function, types, recipe, declines, layout, range(fewest, most + 1))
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
