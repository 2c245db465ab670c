"""The arm with the best mean so far, but now and then any."""

import math
from typing import Any

from scmsim import draw
from scmsim.bandit import Problem, StoredAs

from ._shared.moments import COUNT, SUM
from ._shared.rule import Rule, steps_on_sums, sums_state
from ._shared.settings import number


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    if draw.uniform(rng) < state.epsilon:
        return draw.integer(rng, state.arms), None
    for arm in range(state.arms):
        sums = state.beliefs[group, arm]
        state.scores[arm] = sums[SUM] / sums[COUNT] if sums[COUNT] else math.inf
    return draw.argmax(rng, state.scores), None


class EpsilonGreedy(Rule):
    """Plays a random arm with the chance `epsilon`, and otherwise an untried one or the best.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": EpsilonGreedy(0.05)}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 60)
    True
    """

    _stored_as = StoredAs("EpsilonGreedy", version=1, settings=("epsilon",))
    _steps = steps_on_sums(_pick)

    def __init__(self, epsilon: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.epsilon = number(epsilon, "epsilon", 1)

    def _state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return sums_state(problem, count) | {"epsilon": self.epsilon}
