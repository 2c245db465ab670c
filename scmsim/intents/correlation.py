"""Theorem 4.2 with a tolerance: actors whose intents correlate at 1 - τ or more share a class.

The correlation is that of the actors' one-hot intents. For two arms it is Pearson's, and for more
it does not depend on their order. Each pair counts the units that both of them answered.

`pairs[i, j, arm]` counts the units where i intended that arm and j answered, and
`pairs[i, j, -1]` those where they agreed.
"""

import math
import numbers
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

_MOST_ARMS_AS_BITS = 16


def checked_tolerance(tolerance: float | None) -> float:
    """The tolerance as compiled code takes it: -1 stands for none."""
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1):
        raise ScmsimError(f"tolerance must be at least 0 and below 1, not {tolerance!r}.")
    return -1.0 if tolerance is None else float(tolerance)


def new_pairs(actors: int, arms: int) -> Array:
    return np.zeros((actors, actors, arms + 1))


@seldom
def pairs_of(rows: Array, counts: Array, arms: int) -> Array:
    """Among many actors most rows occur once. Those are compared as bits, 64 rows at a time."""
    actors, words = rows.shape[1], (len(rows) + 63 >> 6) * (arms <= _MOST_ARMS_AS_BITS)
    pairs, said = new_pairs(actors, arms), np.zeros((actors, arms))
    agreed, bits = np.zeros((actors, actors)), np.zeros((actors, words * arms), np.uint64)
    singles = 0
    for row in range(len(rows)):
        intents, count = rows[row], counts[row]
        is_single = (count == 1) & (words > 0)
        word, bit = (singles >> 6) * arms, np.uint64(1) << np.uint64(singles & 63)
        singles += is_single
        for i in range(actors):
            arm = intents[i]
            if arm < 0:
                for j in range(actors):
                    if intents[j] >= 0:
                        pairs[j, i, intents[j]] -= count
                continue
            said[i, np.uint64(arm)] += count
            if is_single:
                bits[i, np.uint64(word + arm)] |= bit
                continue
            for j in range(i):
                agreed[i, j] += count * (intents[j] == arm)
    for i in range(actors):
        for j in range(i):
            alike = 0
            for word in range((singles + 63 >> 6) * arms):
                alike += ones_in(bits[i, word] & bits[j, word])
            pairs[i, j, arms] = pairs[j, i, arms] = agreed[i, j] + alike
        for j in range(actors):
            for arm in range(arms):
                pairs[i, j, arm] += said[i, arm]
    return pairs


def ones_in(word: Any) -> int:
    """LLVM knows this loop, and makes one instruction of it."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


def moments(pairs: Array, i: Any, j: Any) -> tuple[float, float, float, float]:
    """For i > j: the units, and units² times the covariance and the two variances."""
    arms = pairs.shape[2] - 1
    units = cross = first = second = 0.0
    for arm in range(arms):
        one, other = pairs[i, j, arm], pairs[j, i, arm]
        units += one
        cross += one * other
        first += one * one
        second += other * other
    return units, units * pairs[i, j, arms] - cross, units * units - first, units * units - second


def correlation(pairs: Array, i: Any, j: Any) -> float:
    """For i > j. An actor who never varies correlates only with those who always agreed."""
    units, covariance, first, second = moments(pairs, i, j)
    if units > 0 and pairs[i, j, -1] == units:
        return 1.0
    return covariance / math.sqrt(first * second) if first * second > 0 else 0.0


def passes(value: float, tolerance: float) -> bool:
    return value >= 1 - tolerance - 1e-12


@seldom
def classes_within(pairs: Array, tolerance: float, classes: Array) -> None:
    links = np.zeros((len(pairs), len(pairs)), np.bool_)
    for i in range(len(pairs)):
        for j in range(i):
            links[i, j] = passes(correlation(pairs, i, j), tolerance)
    link_classes(links, classes)


@seldom
def link_classes(links: Array, classes: Array) -> bool:
    """Number the connected groups of `links[i, j]`, i > j. Returns whether any class changed."""
    earliest = np.empty(len(classes), np.int64)
    for i in range(len(classes)):
        earliest[i] = i
        for j in range(i):
            if links[i, j] and earliest[i] != earliest[j]:
                kept, gone = min(earliest[i], earliest[j]), max(earliest[i], earliest[j])
                for k in range(gone, i + 1):
                    if earliest[k] == gone:
                        earliest[k] = kept
    changed, count = False, 0
    for i in range(len(classes)):
        label = count if earliest[i] == i else classes[earliest[i]]
        count += earliest[i] == i
        changed |= classes[i] != label
        classes[i] = label
    return changed


def class_count(classes: Array) -> int:
    count = 0
    for label in classes:
        count = max(count, label + 1)
    return count
