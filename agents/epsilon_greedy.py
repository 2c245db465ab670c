"""The arm with the best mean so far, but now and then any."""

import math
from typing import Any

from scmsim import draw
from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import allowed_count, any_allowed, chance_as_best
from scmsim.bandit.toolkit.moments import COUNT, SUM

from ._shared.settings import number


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    if draw.uniform(rng) < state.epsilon:
        return any_allowed(state, rng), None
    _score(state, group)
    return best_allowed(state, rng), None


def _score(state: Any, group: int) -> None:
    for arm in range(state.arms):
        sums = state.beliefs[group, arm]
        state.scores[arm] = sums[SUM] / sums[COUNT] if sums[COUNT] else math.inf


def _chance(state: Any, group: int, features: Any, arm: int) -> float:
    _score(state, group)
    for other in range(state.arms):
        if not state.allowed_arms[other]:
            state.scores[other] = -math.inf
    greedy = chance_as_best(state, group, features, arm)
    return float(state.epsilon / allowed_count(state) + (1 - state.epsilon) * greedy)


class EpsilonGreedy(Rule):
    """Plays a random arm with the chance `epsilon`, and otherwise an untried one or the best.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": EpsilonGreedy(0.05)}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 60)
    True
    """

    check_bounds = False
    pick = staticmethod(_pick)
    group_propensity = staticmethod(_chance)

    def __init__(self, epsilon: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.epsilon = number(epsilon, "epsilon", 1)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return super().state_for(problem, count) | {"epsilon": self.epsilon}
