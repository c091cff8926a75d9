"""Declares decompositions. Each is a plain function of a `Builder`, which returns its node's outputs.

Positional parameters are the inputs and keyword parameters the attributes, with the spec's defaults. A node is invalid
if a value is outside its parameter's `Literal`, or if the function's `require` fails.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from atc_det.passes.decompositions.builder import Symbol

Decomposition: TypeAlias = Callable[..., Symbol | Sequence[Symbol]]
F = TypeVar("F", bound=Decomposition)

DECOMPOSITIONS: dict[tuple[str, str], Decomposition] = {}


def decomposition(name: str, domain: str = "") -> Callable[[F], F]:
    def register(function: F) -> F:
        assert (domain, name) not in DECOMPOSITIONS, f"{name} is declared twice"
        DECOMPOSITIONS[domain, name] = function
        return function

    return register
