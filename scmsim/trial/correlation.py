"""Theorem 4.2 with a tolerance: actors whose intents correlate at 1 - τ or more share a class.

The correlation is that of the actors' one-hot intents. For two arms it is Pearson's, and for more
it does not depend on their order. Each pair counts the units that both of them answered.

`pairs[i, j, arm]` counts the units where i intended that arm and j answered, and
`pairs[i, j, -1]` those where they agreed.
"""

import math
import numbers

import numpy as np

from scmsim.engine.intrinsics import bit_count
from scmsim.engine.jit import seldom
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array


def checked_tolerance(tolerance: float | None) -> float:
    """The tolerance as compiled code takes it: -1 stands for none."""
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1):
        raise ScmsimError(f"tolerance must be at least 0 and below 1, not {tolerance!r}.")
    return -1.0 if tolerance is None else float(tolerance)


def new_pairs(actors: int, arms: int) -> Array:
    return np.zeros((actors, actors, arms + 1))


@seldom
def pairs_of(rows: Array, counts: Array, arms: int) -> Array:
    actors = rows.shape[1]
    pairs, said = new_pairs(actors, arms), np.zeros((actors, arms))
    agreed = np.zeros((actors, actors))
    for row in range(len(rows)):
        intents, count = rows[row], counts[row]
        for i in range(actors):
            arm = intents[i]
            if arm >= 0:
                said[i, arm] += count
                for j in range(i):
                    agreed[i, j] += count * (intents[j] == arm)
            else:
                for j in range(actors):
                    if intents[j] >= 0:
                        pairs[j, i, intents[j]] -= count
    for i in range(actors):
        for j in range(actors):
            pairs[i, j, arms] = agreed[max(i, j), min(i, j)]
            for arm in range(arms):
                pairs[i, j, arm] += said[i, arm]
    return pairs


def add_to_pairs(pairs: Array, bits: Array) -> None:
    """Add up to 64 units, and clear them. `bits[actor, arm]` has a bit a unit; arm -1 is missing."""
    actors, arms = bits.shape[0], bits.shape[1] - 1
    for i in range(actors):
        for j in range(i):
            agreed = np.uint64(0)
            for arm in range(arms):
                agreed |= bits[i, arm] & bits[j, arm]
                pairs[i, j, arm] += bit_count(bits[i, arm] & ~bits[j, arms])
                pairs[j, i, arm] += bit_count(bits[j, arm] & ~bits[i, arms])
            pairs[i, j, arms] += bit_count(agreed)
    bits[:] = 0


def _moments(pairs: Array, i: int, j: int) -> tuple[float, float, float, float]:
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


def correlation(pairs: Array, i: int, j: int) -> float:
    """For i > j. An actor who never varies correlates only with those who always agreed."""
    units, covariance, first, second = _moments(pairs, i, j)
    if units > 0 and pairs[i, j, -1] == units:
        return 1.0
    return covariance / math.sqrt(first * second) if first * second > 0 else 0.0


def classes_within(pairs: Array, tolerance: float, classes: Array) -> bool:
    """Number the connected groups of the pairs that pass. Returns whether any class changed."""
    actors = len(classes)
    # The diagonal holds no pair, so it serves as scratch for each actor's earliest known link.
    for i in range(actors):
        pairs[i, i, -1] = i
    for i in range(actors):
        for j in range(i):
            one, other = pairs[i, i, -1], pairs[j, j, -1]
            if one != other and correlation(pairs, i, j) >= 1 - tolerance - 1e-12:
                for k in range(i + 1):
                    if pairs[k, k, -1] == max(one, other):
                        pairs[k, k, -1] = min(one, other)
    changed, count = False, 0
    for i in range(actors):
        first = int(pairs[i, i, -1])
        label = count if first == i else classes[first]
        count += first == i
        changed |= classes[i] != label
        classes[i] = label
    return changed


def safe_wait(pairs: Array, tolerance: float) -> int:
    """How many more units certainly cannot carry any pair across the threshold.

    A unit adds at most `reach` to a sum of squares V, so m of them move a correlation by at most
    2 m reach / V.
    """
    wait = math.inf
    for i in range(len(pairs)):
        for j in range(i):
            units, covariance, first, second = _moments(pairs, i, j)
            smaller = min(first, second)
            if smaller <= 0:
                return 0
            rarest = units
            for arm in range(pairs.shape[2] - 1):
                rarest = min(rarest, pairs[i, j, arm], pairs[j, i, arm])
            reach = 2 * units * (units - rarest) - smaller
            margin = abs(max(covariance, 0.0) / math.sqrt(first * second) - (1 - tolerance))
            wait = min(wait, margin * smaller * units / (2 * reach))
    return int(min(wait, 1e15))
