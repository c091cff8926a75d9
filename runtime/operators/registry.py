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
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias, TypeVar, get_args, get_origin

from atc_det.runtime.errors import OperandError
from atc_det.runtime.ir.declarations import Attributes, Operator, Role
from atc_det.runtime.ir.element_types import ANY_TYPE, Types, dtype_name
from atc_det.runtime.ir.graph import DOMAIN, FAMILIES, Graph
from atc_det.runtime.packing import Panels
from atc_det.runtime.planning.plan import Plan
from atc_det.runtime.planning.products import Panelled
from atc_det.runtime.planning.tensor import Array, DType, Shape, Tensor
from atc_det.runtime.planning.terms import Term

Weight: TypeAlias = Annotated[Tensor | Panelled, Role.WEIGHT]
Indices: TypeAlias = Annotated[Tensor, Role.INDICES]
Shaped: TypeAlias = Annotated[Tensor, Role.SHAPED]
Known: TypeAlias = Annotated[Array, Role.KNOWN]
Ints: TypeAlias = Annotated[Sequence[int], Role.INTS]


class Host(Protocol):
    def eager_plan(self) -> Plan:
        """A plan that runs each kernel at once."""

    def run(self, graph: Graph, inputs: Sequence[Any], iteration: int | None = None) -> list[Any]:
        """Runs one of the node's subgraphs. Its random operators draw other numbers in each `iteration`."""


class Noise(NamedTuple):
    """`words` are the seed, the stream and the iteration of each enclosing loop. No `sample_ids` means row numbers."""

    place: int
    words: Tensor
    sample_ids: Tensor


F = TypeVar("F", bound=Callable[..., Any])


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
        OPERATORS[name] = Operator(name, function, types, recipe, declines, layout, range(fewest, most + 1), _role)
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
