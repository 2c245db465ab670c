"""Q-learning for treatment regimes (Murphy 2005), with a saturated model and ε-greedy choices."""

import math
from typing import Any

from scmsim import draw
from scmsim.bandit import Problem, Step
from scmsim.bandit.toolkit import allowed_count, any_allowed

from ._shared.planning import (
    FOLLOWED,
    TOTAL,
    N,
    Planner,
    after,
    chance_of_plan,
    find_futures,
    induction,
    planned_arm,
    record_of,
)
from ._shared.settings import number


class QLearning(Planner):
    """An arm's value is the mean, over its patients, of their reward and their best later value.

    It tries each arm of a history first, and then a random one with the chance `epsilon`. With
    `markov`, like decisions share their statistics. Takes `context` and `bins` too.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import two_visits
    >>> results = Study(two_visits.study().bandit, {"a": QLearning()}, 1000, 50).run()
    >>> bool(results.regret["a"].mean() < 120)
    True
    """

    def __init__(self, epsilon: float = 0.1, **settings: Any) -> None:
        super().__init__(**settings)
        self.epsilon = number(epsilon, "epsilon", 1)

    def more_state(self, problem: Problem, shared: int, pairs: int, records: int) -> dict[str, Any]:
        return {"epsilon": self.epsilon}

    @staticmethod
    def choose(state: Any, seen: Step, rng: Any) -> tuple[int, None]:  # type: ignore[override]
        if find_futures(state, seen):
            _plan(state)
        arm = planned_arm(state, seen, rng)
        return any_allowed(state, rng) if draw.uniform(rng) < state.epsilon else arm, None

    @staticmethod
    def propensity(state: Any, seen: Step, arm: int) -> float:  # type: ignore[override]
        greedy: float = (1 - state.epsilon) * chance_of_plan(state, arm)
        return greedy + float(state.epsilon) / allowed_count(state)


def _value(state: Any, decision: int, context: int, arm: int, pair: int) -> float:
    at = record_of(state, decision, context, arm)
    total = state.counts[at + TOTAL]
    for outcome in range(state.outcomes[decision]):
        total += state.counts[at + FOLLOWED + outcome] * after(state, decision, pair, outcome)
    return total / state.counts[at + N] if state.counts[at + N] else math.inf


_plan = induction(_value)
