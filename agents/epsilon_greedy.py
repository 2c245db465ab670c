"""The arm with the best mean so far, but now and then any."""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Arm, IndexRule, Problem
from scmsim.bandit.toolkit import allowed_count, chance_as_best
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, SUM

from ._shared.settings import number


def _chance(state: Any, group: int, features: Any, arm: int) -> float:
    for other in range(state.arms):
        sums = state.beliefs[group, other]
        mean = state.overall[ORIGIN] + sums[SUM] / sums[COUNT] if sums[COUNT] else math.inf
        state.scores[other] = mean if state.allowed_arms[other] else -math.inf
    greedy = chance_as_best(state, group, features, arm)
    return float(state.epsilon / allowed_count(state) + (1 - state.epsilon) * greedy)


class EpsilonGreedy(IndexRule):
    """Plays a random arm with the chance `epsilon`, and otherwise an untried one or the best.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": EpsilonGreedy(0.05)}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 60)
    True
    """

    epsilon = 0.1
    tries_each_first = False
    group_propensity = staticmethod(_chance)

    def __init__(self, epsilon: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.epsilon = number(epsilon, "epsilon", 1)

    def index(self, arm: Arm) -> Any:
        greedy = np.where(arm.n > 0, arm.mean, np.inf)
        return np.where(arm.shared_uniform < self.epsilon, arm.uniform, greedy)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return super().state_for(problem, count) | {"epsilon": self.epsilon}
