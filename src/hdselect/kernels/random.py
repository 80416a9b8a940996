"""Counter-based random numbers for kernels (SplitMix64), with random access to any entry of any stream."""

from typing import Any

import numpy as np

from hdselect.kernels.jit import inner

Key = Any
"""An unsigned 64-bit integer."""


def derive_key(seed: int, *stream: int) -> Key:
    """Return the key of the independent stream of `seed` that the integers `stream` identify."""
    return np.random.SeedSequence(seed, spawn_key=stream).generate_state(1, np.uint64)[0]


@inner
def generate_bits(key: Key, counter: int) -> Key:
    """Return the 64 bits at index `counter` of the stream `key`. They can serve as the key of a substream."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inner
def generate_uniform(key: Key, counter: int) -> Any:
    """Return the uniform number in [0, 1) at index `counter` of the stream `key`."""
    return np.int64(generate_bits(key, counter) >> np.uint64(11)) * 2.0**-53


@inner
def permute_index(key: Key, index: int, length: int) -> int:
    """Return entry `index` of a random permutation of range(length), in constant memory (a Feistel network)."""
    half_bits = 2
    while 1 << (2 * half_bits) < length:
        half_bits += 1
    mask = (1 << half_bits) - 1
    while True:  # Cycle walking: repeat until the result is below `length`.
        left = index >> half_bits
        right = index & mask
        for feistel_round in range(6):
            left, right = right, left ^ (int(np.int64(generate_bits(key, right * 8 + feistel_round))) & mask)
        index = (left << half_bits) | right
        if index < length:
            return index
