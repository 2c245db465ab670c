"""Noise is addressed, not streamed: a hash of (seed, repetition, stream, variable, unit)."""

import hashlib
import secrets
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from scmsim.errors import whole_number
from scmsim.model.domain import Array

# SplitMix64 (Steele, Lea and Flood 2014): a counter that advances by STEP, then a bit mixer.
STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
_ONE = np.float64(1).view(np.uint64)


def mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


def uniform_at(counter: Any) -> Any:
    """A uniform strictly between 0 and 1, so that every inverse CDF is finite.

    It is (52 bits + 1/2) / 2^52, made by way of [1, 2) as AVX2 cannot convert a 64-bit integer.
    """
    bits = np.uint64(mix(counter) >> np.uint64(12) | _ONE)
    return bits.view(np.float64) - (1 - 2.0**-53)


@lru_cache(1024, typed=True)
def address(*parts: str | int) -> int:
    """64 bits that stand for these names and numbers, the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def stream_keys(seed: int, stream: str, repetitions: Iterable[int] = (0,)) -> Array:
    """One key for each repetition of a stream."""
    numbers = np.fromiter(repetitions, np.uint64)
    keys: Array = mix(np.uint64(address(seed, stream)) + numbers * STEP)
    return keys


def checked_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else whole_number(seed, "seed", 0, 2**128)
