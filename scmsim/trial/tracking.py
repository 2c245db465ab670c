"""Keep Theorem 4.2's classes up to date after every unit, while seldom computing them.

Units wait as bits, 64 to a word. A pair is looked at only once it could have crossed the
threshold, so the classes are exactly those that clustering after every unit would give.
"""

import math
from typing import Any

import numpy as np

from scmsim.engine.intrinsics import bit_count
from scmsim.engine.jit import seldom
from scmsim.model.domain import Array
from scmsim.trial.correlation import (
    checked_tolerance,
    correlation,
    link_classes,
    moments,
    new_pairs,
    passes,
)

_UNITS, _NEXT_DUE = range(2)


def new_tracker(actors: int, arms: int, tolerance: float) -> dict[str, Any]:
    """The entries of an agent's state that `classes_changed` needs. It updates `classes`."""
    pairs = np.column_stack(np.tril_indices(actors, -1))
    return {
        "tolerance": checked_tolerance(tolerance),
        "classes": np.arange(actors),
        "tracked_counts": new_pairs(actors, arms),
        # For each actor, a word for each arm and a last one for missing intents.
        "tracked_bits": np.zeros((actors, arms + 1), np.uint64),
        # For each pair: its actors, when it is due, and its bits that are already counted.
        "tracked_pairs": np.column_stack([pairs, np.zeros_like(pairs)]),
        "tracked_links": np.zeros((actors, actors), np.bool_),
        "tracked_clock": np.zeros(2, np.int64),
    }


def classes_changed(state: Any, intents: Array) -> bool:
    """Take in one unit's intents."""
    clock, bits = state.tracked_clock, state.tracked_bits
    bit = np.uint64(1) << np.uint64(clock[_UNITS] & 63)
    for actor in range(len(intents)):
        # Writing to an address that depends on the data stalls, so the usual two arms avoid it.
        intent = intents[actor]
        if intent >> 1:
            bits[actor, intent] |= bit
        else:
            second = bit * np.uint64(intent)
            bits[actor, 0] |= bit ^ second
            bits[actor, 1] |= second
    clock[_UNITS] += 1
    if clock[_UNITS] < clock[_NEXT_DUE] and clock[_UNITS] & 63:
        return False
    counts, pairs, links = state.tracked_counts, state.tracked_pairs, state.tracked_links
    return _relink(counts, bits, pairs, links, clock, state.tolerance) and link_classes(
        links, state.classes
    )


@seldom
def _relink(
    counts: Array, bits: Array, pairs: Array, links: Array, clock: Array, tolerance: float
) -> bool:
    now, next_due, changed = clock[_UNITS], 2**62, False
    word_is_full = now & 63 == 0
    for pair in range(len(pairs)):
        due = pairs[pair, 2]
        if due <= now or word_is_full:
            i, j = np.uint64(pairs[pair, 0]), np.uint64(pairs[pair, 1])
            _count(counts, bits, i, j, ~np.uint64(0) << np.uint64(pairs[pair, 3]))
            pairs[pair, 3] = now & 63
            if due <= now:
                value = correlation(counts, i, j)
                due = _roundest(now + 1, _safe_wait(counts, i, j, value, tolerance))
                linked = passes(value, tolerance)
                changed |= linked != links[i, j]
                links[i, j], pairs[pair, 2] = linked, due
        next_due = min(next_due, due)
    if word_is_full:
        bits[:] = 0
    clock[_NEXT_DUE] = next_due
    return changed


def _roundest(soonest: int, wait: int) -> int:
    """Late in the wait, at a multiple of a power of two, so that pairs fall due together."""
    step = 1
    while 2 * step <= wait and step < 64:
        step *= 2
    return (soonest + wait) & -step


def _count(counts: Array, bits: Array, i: Any, j: Any, fresh: Any) -> None:
    arms = np.uint64(bits.shape[1] - 1)
    both, agreed = fresh & ~(bits[i, arms] | bits[j, arms]), np.uint64(0)
    for arm in range(arms):
        agreed |= bits[i, arm] & bits[j, arm]
        counts[i, j, arm] += bit_count(bits[i, arm] & both)
        counts[j, i, arm] += bit_count(bits[j, arm] & both)
    counts[i, j, arms] += bit_count(agreed & both)


def _safe_wait(counts: Array, i: Any, j: Any, value: float, tolerance: float) -> int:
    """How many more units certainly cannot carry a correlation across the threshold.

    While the pair's sums of squares grow by a fraction ε at most, a correlation ρ ≥ 0 stays
    between (ρ - ε) / (1 + ε) and (ρ + ε) / (1 + ε). A unit adds at most `reach` to either sum.
    """
    margin = max(value, 0.0) - (1 - tolerance)
    growth = margin / (2 - tolerance) if margin >= 0 else -margin / max(tolerance, 1e-3)
    units, _, first, second = moments(counts, i, j)
    smaller, rarest = min(first, second), units
    if smaller <= 0:
        return 0
    for arm in range(counts.shape[2] - 1):
        rarest = min(rarest, counts[i, j, arm], counts[j, i, arm])
    reach = 2 * units * (units - rarest) - smaller
    return math.floor(growth * smaller * units / reach)
