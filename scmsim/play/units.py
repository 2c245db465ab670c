"""The record that every driver reads, how an agent is shown a unit, and how a choice is scored."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Seen
from scmsim.compiler.intrinsics import borrowed, borrowed_as_contiguous
from scmsim.intents.keys import in_context
from scmsim.model.domain import Array

#: The order of `score`'s results.
REGRET, REALIZED, OPTIMAL = range(3)
# Exact means that are equal can differ in their last digits.
_TIE = 1e-12


class Units(NamedTuple):
    """A block of units, simulated or real, as one agent meets them."""

    contexts: Array  # [unit]
    intents: Array  # [actor, unit]
    features: Array  # [feature, unit]
    keys: Array  # [unit]: the hash of the intents, which all agents share.
    rewards: Array  # [arm, unit]
    score_rows: Array  # [unit]: its row of `scores`.
    scores: Array  # [row, each arm's mean and then the yardstick's]


def on_units(function: Callable[..., Any], *, by_rows: bool = False) -> Callable[..., Any]:
    """An agent's `choose` or `learn`, taking a block and a unit's place in it instead of `seen`.

    `by_rows` says that each unit's intents, and its features, are contiguous in memory.
    """
    view = borrowed_as_contiguous if by_rows else borrowed

    def step(state: Any, units: Units, unit: Any, *rest: Any) -> Any:
        context: Any = np.int64(units.contexts[unit])
        intents, features = view(units.intents[:, unit]), view(units.features[:, unit])
        key = in_context(units.keys[unit], context)
        return function(state, Seen(context, intents, features, key), *rest)

    return step


def is_arm(units: Units, arm: int) -> bool:
    return 0 <= arm < len(units.rewards)


def score(units: Units, unit: Any, arm: int) -> tuple[float, float, bool]:
    """The choice's regret, its realised regret, and whether it was optimal."""
    row = np.uint64(units.score_rows[unit])
    best = units.scores[row, np.uint64(len(units.rewards))]
    gap = best - units.scores[row, arm]
    return gap, best - units.rewards[arm, unit], gap <= _TIE * abs(best)
