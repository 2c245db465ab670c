"""The record of units that every loop reads, and how a choice is scored."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scmsim.model.domain import Array

#: The order of `score`'s results.
REGRET, REALIZED, OPTIMAL = range(3)
# Exact means that are equal can differ in their last digits.
_TIE = 1e-12


class TabulatedRewards(NamedTuple):
    """A reward is base + scale × noise or, given a cut, base + scale × (noise ≥ cut)."""

    rows: Array  # [unit]
    noise: Array  # [unit]
    entries: Array  # [row, arm, (base, scale) or (base, scale, cut)]


class Units(NamedTuple):
    """A block of units, simulated or real, as one agent meets them."""

    contexts: Array  # [unit]
    intents: Array  # [actor, unit]
    features: Array  # [feature, unit]
    keys: Array  # [unit]: the hash of the intents, which all agents share.
    rewards: Array  # [arm, unit], with no units if they are `tabulated`.
    score_rows: Array  # [unit]: its row of `scores`.
    scores: Array  # [row, each arm's mean and then the yardstick's]
    allowed: Array  # [unit, arm], or no rows if every arm always is.
    after: Array  # [row, unit]: what is seen after acting.
    after_rows: Array  # [arm, variable]: its row of `after`.
    seen_after: Array  # [variable]: room for one unit's.
    tabulated: TabulatedRewards | None = None


def no_extras(arms: int) -> tuple[Array, Array, Array, Array]:
    """From `allowed` to `seen_after`, where nothing is ruled out or seen after acting."""
    return np.empty((0, arms)), np.empty((0, 0)), np.empty((arms, 0), np.int64), np.empty(0)


class Cohort(NamedTuple):
    """Consecutive units in arrays of their own, so that an agent may keep what it has seen.

    Each unit's intents, and its features, are contiguous in memory.
    """

    units: Units
    #: The first unit's trial, counted from 0.
    first: int
    #: For an agent that reads them, each unit's context and intents by name.
    values: Mapping[str, Sequence[Any]]
    #: Gives names and labels to the numbers that are seen after acting.
    named: Callable[[list[float]], dict[str, Any]] = lambda _: {}

    def allowed(self, unit: int) -> Array:
        if not len(self.units.allowed):
            return np.ones(len(self.units.rewards), bool)
        return self.units.allowed[unit] > 0  # type: ignore[no-any-return]

    def after(self, unit: int, arm: int) -> dict[str, Any]:
        return self.named(self.units.after[self.units.after_rows[arm], unit].tolist())


def reward_of(units: Units, unit: Any, arm: Any) -> Any:
    """Elementwise."""
    return _reward(units.rewards, units.tabulated, unit, arm)


def _reward(columns: Array, table: TabulatedRewards | None, unit: Any, arm: Any) -> Any:
    """numba compiles only one side of a test of whether an argument is None."""
    if table is None:
        return columns[arm, unit]
    row, noise, entries = np.uint64(table.rows[unit]), table.noise[unit], table.entries
    if entries.shape[2] > 2:
        noise = 1.0 * (noise >= entries[row, arm, 2])
    return entries[row, arm, 0] + entries[row, arm, 1] * noise


def score(units: Units, unit: Any, arm: Any, reward: Any) -> tuple[Any, Any, Any]:
    """The choice's regret, its realised regret, and whether it was optimal, elementwise."""
    best, mean = means_of(units, unit, arm)
    return scored(best, mean, reward)


def means_of(units: Units, unit: Any, arm: Any) -> tuple[Any, Any]:
    """The yardstick's mean for that unit, and the arm's."""
    row = np.uint64(units.score_rows[unit])
    return units.scores[row, np.uint64(len(units.rewards))], units.scores[row, arm]


def scored(best: Any, mean: Any, reward: Any) -> tuple[Any, Any, Any]:
    return best - mean, best - reward, best - mean <= _TIE * abs(best)
