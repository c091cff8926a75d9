"""Versions of the arithmetic. A version's bits never change, so another recipe for an operator needs a new one."""

from dataclasses import dataclass

# A product with a weight restarts its chain of multiply-adds after this many terms.
CHAIN_LENGTH = 256


@dataclass(frozen=True)
class Numerics:
    """An operator whose recipe differs between versions takes this as its `numerics` keyword."""

    version: int


NUMERICS = {1: Numerics(1)}
DEFAULT_NUMERICS = NUMERICS[1]
