"""Versions of the arithmetic. A version's bits never change, so another recipe for an operator needs a new one."""

from dataclasses import dataclass

# A product with a weight restarts its chain of multiply-adds after this many terms.
CHAIN_LENGTH = 256
# Version 1's Fourier transforms have at most this many points, since their work grows with the square.
LONGEST_DIRECT_TRANSFORM = 8192


@dataclass(frozen=True)
class Numerics:
    """An operator whose recipe differs between versions takes this as its `numerics` keyword."""

    version: int

    @property
    def has_fft(self) -> bool:
        return self.version >= 2


NUMERICS = {1: Numerics(1), 2: Numerics(2)}
DEFAULT_NUMERICS = NUMERICS[1]
