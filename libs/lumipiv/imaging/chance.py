"""Random numbers that are a function of a sample's key and a counter, so that no order of work can change them."""

import numpy as np
from scipy import special

from lumipiv.kernels.team import HALF, Array, Real, f32, inline

NORMALS = special.ndtri((np.arange(2**16)[None] + 0.5) / 2**16).astype(np.float32)  # equally likely, out to 4.3 σ
WORD = 2**32 - 1


def keys_for(seed: int, indices: range) -> np.ndarray:
    """(samples, 2): two words for each."""
    return np.array([np.random.SeedSequence(seed, spawn_key=(index,)).generate_state(2) for index in indices], np.int64)


@inline
def _scramble(word: int) -> int:
    """A 32-bit hash, with constants from the public-domain hash-prospector. Its products fit in 63 bits."""
    word = ((word ^ (word >> 16)) * 0x21F0AAAD) & WORD
    word = ((word ^ (word >> 15)) * 0x735A2D97) & WORD
    return word ^ (word >> 15)


@inline
def stream(keys: Array, sample: int, number: int) -> tuple[int, int]:
    """One of a sample's independent streams."""
    return _scramble((keys[sample, 0] + number) & WORD), _scramble((keys[sample, 1] + number) & WORD)


@inline
def _word(source: tuple[int, int], counter: int) -> int:
    return _scramble(_scramble((counter ^ source[0]) & WORD) ^ source[1])


@inline
def uniform(source: tuple[int, int], counter: int) -> Real:
    """Between -1/2 and 1/2."""
    return f32(np.int32(_word(source, counter) >> 8)) * f32(2.0**-24) - HALF


@inline
def normal(source: tuple[int, int], counter: int, normals: Array) -> Real:
    """`normals` is NORMALS, on the device."""
    return normals[0, _word(source, counter) >> 16]
