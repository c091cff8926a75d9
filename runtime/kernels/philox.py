"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011)."""

from atc_det.runtime.kernels.native.jit import inlined
from atc_det.runtime.kernels.native.primitives import Vec
from atc_det.runtime.kernels.native.simd import splat

_LOW = 0xFFFFFFFF


@inlined
def philox(key: Vec, low: Vec, high: Vec) -> tuple[Vec, Vec]:
    """Takes and gives uint64 lanes. Each holds two of the generator's words, the earlier in its low half."""
    k0, k1 = key & _LOW, key >> 32
    c0, c1, c2, c3 = low & _LOW, low >> 32, high & _LOW, high >> 32
    for _ in range(10):
        first, second = (c0 & _LOW) * 0xD2511F53, (c2 & _LOW) * 0xCD9E8D57
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second & _LOW, (first >> 32) ^ c3 ^ k1, first & _LOW
        k0, k1 = (k0 + 0x9E3779B9) & _LOW, (k1 + 0xBB67AE85) & _LOW
    return c0 | (c1 << 32), c2 | (c3 << 32)


@inlined
def mix(key: Vec, word: Vec) -> Vec:
    """The key that follows from a key and one more word."""
    return philox(key, word, splat(0, key))[0]
