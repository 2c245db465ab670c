"""EXP3 (Auer, Cesa-Bianchi, Freund and Schapire 2002), in its form for losses and any horizon."""

import math
from typing import Any

from scmsim import ScmsimError, draw
from scmsim.bandit import Problem, Rule
from scmsim.bandit.toolkit import moments

from ._shared.exploring import outcome_range
from ._shared.settings import number

_LOSS = moments.WIDTH


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, tuple[int, float]]:
    row, weights, least, total = state.beliefs[group], state.scores, math.inf, 0.0
    rate = state.rate or math.sqrt(state.log_arms / (state.arms * (moments.units_in(row) + 1)))
    for arm in range(state.arms):
        least = min(least, row[arm, _LOSS] if state.allowed_arms[arm] else math.inf)
    for arm in range(state.arms):
        excess = row[arm, _LOSS] - least
        weights[arm] = 1.0 if excess == 0 else math.exp(-rate * excess)
        if not state.allowed_arms[arm]:
            weights[arm] = 0
        total += weights[arm]
    left, chosen = draw.uniform(rng) * total, 0
    for arm in range(state.arms):
        if weights[arm] > 0:
            chosen = arm
        left -= weights[arm]
        if left <= 0:
            break
    return chosen, (chosen, weights[chosen] / total)


def _chance(state: Any, group: int, features: Any, arm: int) -> float:
    return float(state.scores[arm] / state.scores.sum())


def _tally(state: Any, sums: Any, features: Any, arm: int, outcome: float, memo: Any) -> None:
    """An arm that someone else chose has no known chance, so it adds no loss."""
    moments.add(state, sums, outcome)
    chosen, chance = memo
    if chosen == arm:
        sums[_LOSS] += (1 - (outcome - state.overall[moments.ORIGIN]) / state.reach) / chance


class EXP3(Rule):
    """Weighs each arm by exp(-rate × its estimated loss). The default rate is √(ln K / (t K)).

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": EXP3()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 120)
    True
    """

    check_bounds = False
    pick = staticmethod(_pick)
    group_propensity = staticmethod(_chance)
    tally = staticmethod(_tally)
    no_memo = (-1, 1.0)

    def __init__(self, rate: float | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.rate = None if rate is None else number(rate, "rate", zero=False)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        if problem.prior_size:
            raise ScmsimError(
                "EXP3 learns only from arms whose chances it set, so it cannot start from prior "
                "data. Leave that out, or use another rule."
            )
        settings = {"reach": outcome_range(self, problem), "rate": self.rate or 0.0}
        settings["log_arms"] = math.log(problem.arms)
        return self.sums_state(problem, count, _LOSS + 1) | settings
