"""What the compiler, the loader and the tools know of an operator."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args, get_origin

from atc_det.runtime.ir.element_types import COMPUTED_TYPES, INTEGERS, DType, Types
from atc_det.runtime.packing import Panels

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


SUPPLIED = ("summation", "outputs", "epilogue", "noise")
Attributes: TypeAlias = Mapping[str, Any]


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
    layout: Callable[[Attributes, tuple[int, ...]], Panels | None] | None
    # How many outputs its nodes may have.
    output_counts: range
    role_of: Callable[[Any], Role]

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
        return [*map(self.role_of, self._annotations)]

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
