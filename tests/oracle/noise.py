"""docs/randomness.md, in Python's integers."""

import struct


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(c0 * 0xD2511F53, 2**32), divmod(c2 * 0xCD9E8D57, 2**32)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def mix(key, word):
    low, high, _, _ = philox((word % 2**32, word // 2**32, 0, 0), (key % 2**32, key // 2**32))
    return low + high * 2**32


def element_key(coordinates, place=0, attribute=None, seed=0, stream=0, iterations=()):
    own = 0 if attribute is None else 1 + struct.unpack("<Q", struct.pack("<d", attribute))[0]
    key = 0
    for word in place, own, seed, stream, *iterations, *coordinates:
        key = mix(key, word)
    return key


def unit(key, bits=53):
    return (key >> (64 - bits)) / 2**bits
