"""Compiled ways to choose among the arms that a unit is allowed.

Every compiled agent's state has `allowed_arms`, a boolean for each arm, and `restricts_arms`, which
is false if the bandit never rules one out.
"""

import math
from typing import Any

from scmsim import draw


def best_allowed(state: Any, rng: Any) -> int:
    """The allowed arm with the largest of `state.scores`. Ties break at random."""
    if state.restricts_arms:
        for arm in range(len(state.scores)):
            if not state.allowed_arms[arm]:
                state.scores[arm] = -math.inf
    return draw.argmax(rng, state.scores)


def chance_as_best(state: Any, group: int, features: Any, arm: int) -> float:
    """After `best_allowed` on scores that are not random, the chance that it had of this arm."""
    top, ties = state.scores.max(), 0
    for score in state.scores:
        ties += score == top
    return float((state.scores[arm] == top) / ties)


def allowed_count(state: Any) -> int:
    """The number of arms that this unit may have."""
    count = 0
    for is_allowed in state.allowed_arms:
        count += is_allowed
    return count


def any_allowed(state: Any, rng: Any) -> int:
    """A random arm, with the same chance for each that this unit may have."""
    if not state.restricts_arms:
        return draw.integer(rng, len(state.allowed_arms))
    arm, left = -1, draw.integer(rng, allowed_count(state))
    while left >= 0:
        arm += 1
        left -= state.allowed_arms[arm]
    return arm
