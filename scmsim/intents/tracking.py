"""Keep Theorem 4.2's classes up to date after every unit, while seldom computing them.

Intents are buffered as bits, 64 units to a word. A pair's correlation is computed only once it
could have crossed the threshold, so the classes equal those of clustering after every unit. Until
then the pair is queued on a timing wheel, which has a list for each unit of the word.
"""

from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.intents.correlation import (
    checked_tolerance,
    correlation,
    link_classes,
    moments,
    new_pairs,
    ones_in,
    passes,
)
from scmsim.model.domain import Array

# Of a pair: its actors, when it is due, the bits of this word that it has counted, the next pair.
_FIRST, _SECOND, _DUE, _COUNTED, _NEXT = range(5)


def new_tracker(actors: int, arms: int, tolerance: float) -> dict[str, Any]:
    """The entries of an agent's state that `classes_changed` needs. It updates `classes`."""
    pairs = np.zeros((actors * (actors - 1) // 2, 5), np.int64)
    pairs[:, _FIRST], pairs[:, _SECOND] = np.tril_indices(actors, -1)
    pairs[:, _NEXT] = np.arange(len(pairs)) - 1
    wheel = np.full(65, -1)
    wheel[1] = len(pairs) - 1
    return {
        "tolerance": checked_tolerance(tolerance),
        "classes": np.arange(actors),
        "tracked_counts": new_pairs(actors, arms),
        # For each actor, a word for missing intents and one for each arm but the first.
        "tracked_bits": np.zeros((arms, actors), np.uint64),
        "tracked_pairs": pairs,
        # For each unit of the word, a linked list of the pairs that are due then. -1 ends it.
        "tracked_wheel": wheel,
        "tracked_links": np.zeros((actors, actors), np.bool_),
        "tracked_units": np.zeros(1, np.int64),
    }


def classes_changed(state: Any, intents: Array) -> bool:
    """Take in one unit's intents."""
    bits, now = state.tracked_bits, state.tracked_units[0] + 1
    state.tracked_units[0] = now
    place, second_arm, unusual = np.uint64((now - 1) & 63), bits[1], 0
    for actor in range(len(intents)):
        second_arm[actor] |= np.uint64(intents[actor] == 1) << place
        unusual |= intents[actor] >> 1
    # Most units have neither a missing intent nor one past the second arm.
    if unusual:
        _note_others(bits, intents, place)
    wheel = state.tracked_wheel
    if now & 63 and wheel[now & 63] < 0:
        return False
    counts, pairs, links = state.tracked_counts, state.tracked_pairs, state.tracked_links
    return _relink(counts, bits, pairs, wheel, links, now, state.tolerance) and link_classes(
        links, state.classes
    )


@seldom
def _note_others(bits: Array, intents: Array, place: Any) -> None:
    for actor in range(len(intents)):
        bits[max(intents[actor], 0), actor] |= np.uint64(intents[actor] != 0) << place


@seldom
def _relink(
    counts: Array, bits: Array, pairs: Array, wheel: Array, links: Array, now: int, tolerance: float
) -> bool:
    # Told that there are two arms, the compiler drops the loops over them.
    if len(bits) == 2 and counts.shape[2] == 3:
        return _look(counts, bits, pairs, wheel, links, now, tolerance)
    return _look(counts, bits, pairs, wheel, links, now, tolerance)


def _look(
    counts: Array, bits: Array, pairs: Array, wheel: Array, links: Array, now: int, tolerance: float
) -> bool:
    filled, changed = ~np.uint64(0) >> np.uint64(-now & 63), False
    if now & 63 == 0:
        for pair in range(len(pairs)):
            _count(counts, bits, pairs[pair], filled)
            pairs[pair, _COUNTED] = 0
            _queue(pairs[pair], wheel, pair, now)
        bits[:] = 0
        filled = np.uint64(0)
    following, wheel[now & 63] = wheel[now & 63], -1
    while following >= 0:
        pair = following
        entry = pairs[np.uint64(pair)]
        following, i, j = entry[_NEXT], np.uint64(entry[_FIRST]), np.uint64(entry[_SECOND])
        _count(counts, bits, entry, filled)
        value = correlation(counts, i, j)
        linked = passes(value, tolerance)
        changed |= linked != links[i, j]
        links[i, j], entry[_DUE] = linked, now + 1 + _safe_wait(counts, i, j, value, tolerance)
        _queue(entry, wheel, pair, now)
    return changed


def _queue(entry: Array, wheel: Array, pair: int, now: int) -> None:
    """A pair that is due after this word goes to a last list, which nobody reads."""
    slot = np.uint64(min(entry[_DUE] - (now & -64), 64))
    entry[_NEXT], wheel[slot] = wheel[slot], pair


def _count(counts: Array, bits: Array, entry: Array, filled: Any) -> None:
    i, j, arms = np.uint64(entry[_FIRST]), np.uint64(entry[_SECOND]), np.uint64(len(bits))
    both = filled & ~(np.uint64(entry[_COUNTED]) | bits[0, i] | bits[0, j])
    entry[_COUNTED] = np.uint64(filled).view(np.int64)
    first = second = differed = np.uint64(0)
    for arm in range(np.uint64(1), arms):
        one, other = bits[arm, i] & both, bits[arm, j] & both
        first, second, differed = first | one, second | other, differed | (one ^ other)
        counts[i, j, arm] += ones_in(one)
        counts[j, i, arm] += ones_in(other)
    counts[i, j, 0] += ones_in(both ^ first)
    counts[j, i, 0] += ones_in(both ^ second)
    counts[i, j, arms] += ones_in(both ^ differed)


def _safe_wait(counts: Array, i: Any, j: Any, value: float, tolerance: float) -> int:
    """How many more units certainly cannot carry a correlation across the threshold.

    While the pair's sums of squares grow by a fraction ε at most, a correlation ρ ≥ 0 stays
    between (ρ - ε) / (1 + ε) and (ρ + ε) / (1 + ε). A unit adds at most `reach` to either sum.
    """
    units, _, first, second = moments(counts, i, j)
    smaller, rarest = min(first, second), units
    if smaller <= 0:
        return 0
    for arm in range(counts.shape[2] - 1):
        rarest = min(rarest, counts[i, j, arm], counts[j, i, arm])
    reach = 2 * units * (units - rarest) - smaller
    margin, per_growth = max(value, 0.0) - (1 - tolerance), smaller * units / reach
    down, up = per_growth / (2 - tolerance), per_growth / max(tolerance, 1e-3)
    # The upper bound can be reached, and a correlation on the threshold passes.
    return int(max((margin - 1e-9) * down, (-margin - 1e-9) * up, 0.0))
