"""kl-UCB (Garivier and Cappé 2011)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Problem, Rule, best_allowed, seldom
from scmsim.bandit.toolkit import chance_as_best
from scmsim.bandit.toolkit.moments import COUNT, SUM, WIDTH, units_in

from ._shared.divergence import upper_bound
from ._shared.exploring import outcome_range
from ._shared.settings import number

# Kept beside an arm's sums: its index, the count and level at which that was worked out, and its
# slope in the level. The index is concave in the level, so later it lies under that tangent.
_INDEX, _AS_OF, _LEVEL, _SLOPE = range(WIDTH, WIDTH + 4)
# Far more than the error of `upper_bound`.
_MARGIN = 1e-7


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    """An index is worked out only if its range overlaps that of the best arm so far.

    Each arm that is the best so far scores its rank, so ties fall as they would among the indices.
    """
    row = state.beliefs[group]
    level = math.log(max(units_in(row), 1))
    if state.c:
        level += state.c * math.log(max(level, 1))
    best, rank, top_low, top_high = 0, 0.0, -1.0, -1.0
    for arm in range(state.arms):
        sums, cap = row[arm], state.index_caps[arm]
        if not state.allowed_arms[arm] or cap < 0:
            state.scores[arm] = -1.0
            continue
        low, high = _index_range(sums, level, state.reach, cap)
        if low <= top_high and high >= top_low:
            rival, its_cap = row[best], state.index_caps[best]
            if sums[COUNT] == rival[COUNT] and sums[SUM] == rival[SUM] and cap == its_cap:
                state.scores[arm] = rank
                continue
            low = high = _index(sums, level, state.reach, cap)
            top_low = top_high = _index(rival, level, state.reach, its_cap)
        if low > top_high:
            best, rank, top_low, top_high = arm, rank + 1, low, high
        state.scores[arm] = rank if high >= top_low else 0.0
    return best_allowed(state, rng), None


def _index_range(sums: Any, level: float, reach: float, cap: float) -> tuple[float, float]:
    """Without a logarithm. kl(m, q) is (q - m)² / 2v, for a variance v = x (1 - x) between them."""
    n = sums[COUNT]
    if not n:
        return cap, cap
    if sums[_AS_OF] == n:
        low = sums[_INDEX]
        high = low + sums[_SLOPE] * (level - sums[_LEVEL])
    else:
        mean, twice = min(sums[SUM] / (n * reach), 1.0), 2 * level / n
        farthest = min(mean + 0.5 * math.sqrt(twice), 1.0)
        widest = min(max(mean, 0.5), farthest)
        low = mean + math.sqrt(twice * min(mean * (1 - mean), farthest * (1 - farthest)))
        high = mean + math.sqrt(twice * widest * (1 - widest))
    return min(low - _MARGIN, cap), min(high + _MARGIN, cap)


@seldom
def _index(sums: Any, level: float, reach: float, cap: float) -> float:
    n = sums[COUNT]
    if not n:
        return cap
    mean = min(sums[SUM] / (n * reach), 1.0)
    q = upper_bound(mean, level / n)
    if q > mean:
        sums[_INDEX], sums[_AS_OF], sums[_LEVEL] = q, n, level
        sums[_SLOPE] = q * (1 - q) / (n * (q - mean))
    return min(q, cap)


class KLUCB(Rule):
    """Plays the largest q with n kl(mean, q) ≤ ln t + c ln ln t, for outcomes scaled to [0, 1].

    `arm_bounds` gives each arm's least and greatest possible mean, as confounded records do. It
    then drops the arms that cannot be best, and caps each index (Zhang and Bareinboim 2017).

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": KLUCB()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 50)
    True
    """

    check_bounds = False
    pick = staticmethod(_pick)
    group_propensity = staticmethod(chance_as_best)

    arm_bounds: Any = None

    def __init__(self, c: float = 0.0, *, arm_bounds: Any = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.c = number(c, "c")
        if arm_bounds is not None:  # Pairs, which a saved recommender can hold.
            by_arm = isinstance(arm_bounds, Mapping)
            self.arm_bounds = [[*pair] for pair in arm_bounds.items()] if by_arm else arm_bounds

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        reach = outcome_range(self, problem)
        settings = {"reach": reach, "c": self.c, "index_caps": np.full(problem.arms, math.inf)}
        if self.arm_bounds is not None:
            if count > 1:
                raise ScmsimError(
                    "arm_bounds hold for all units together, and not within a context or an "
                    "intent. Use KLUCB(arm_bounds=..., context=()) on its own."
                )
            least = problem.bounds[0] if problem.bounds else 0.0
            low, high = (_reward_bounds(self.arm_bounds, problem) - least) / reach
            settings["index_caps"] = np.where(high < low.max(), -1, high.clip(0))
        return self.sums_state(problem, count, _SLOPE + 1, WIDTH) | settings


def _reward_bounds(given: Any, problem: Problem) -> Any:
    """[(low, high), arm], from a pair for each arm in order or from (arm, pair) for some."""
    bounds = np.tile([-math.inf, math.inf], (problem.arms, 1))
    try:
        if np.ndim(given[0][1]):
            for arm, (low, high) in given:
                bounds[problem.arm_values.index(arm)] = low, high
        else:
            bounds = np.array(given, float).reshape(problem.arms, 2)
    except (IndexError, TypeError, ValueError):
        bounds[:] = math.nan
    if not (bounds[:, 0] <= bounds[:, 1]).all():
        raise ScmsimError(
            f"arm_bounds needs (low, high) for each of the arms {problem.arm_values}, in order or "
            f"in a dictionary, and not {given!r}."
        )
    return np.sort(problem.outcome_sign * (bounds - problem.outcome_offset)).T
