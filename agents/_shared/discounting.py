"""Thompson sampling on sums that shrink at every outcome (Raj and Kalyani 2017).

A group's sums are brought up to date only when it is next met, so the cost does not grow with the
number of groups. Beside each arm's sums is the count of outcomes at which that was.
"""

from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, SUM, WIDTH

_AS_OF = WIDTH


class Discounted(Rule):
    forgets = True

    def __init__(self, discount: float) -> None:
        self.discount = discount

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        own = {"discount": self.discount, "binary": problem.binary, "outcomes": np.zeros(1)}
        return self.sums_state(problem, count, WIDTH + 1, WIDTH) | own

    @staticmethod
    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
        row, spread = _up_to_date(state, group), moments.variance(state.overall)
        for arm in range(state.arms):
            n, total = row[arm, COUNT], row[arm, SUM]
            if state.binary:
                state.scores[arm] = draw.beta(rng, 1 + total, 1 + max(n - total, 0.0))
            else:  # An arm with less than one outcome left counts as untried.
                squares = moments.scatter(row[arm]) + spread
                state.scores[arm] = moments.draw_mean(rng, n * (n >= 0.5), total, squares)
        return best_allowed(state, rng), None

    @staticmethod
    def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
        moments.note_overall(state, outcome)
        state.outcomes[0] += 1
        moments.add(state, _up_to_date(state, group)[arm], outcome)

    def summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        shrunk = rows * self.discount ** (state.outcomes[0] - rows[:, :1, _AS_OF:])
        return super().summary(state, problem, shrunk)


def _up_to_date(state: Any, group: int) -> Any:
    row = state.beliefs[group]
    age = state.outcomes[0] - row[0, _AS_OF]
    if age:
        factor = state.discount if age == 1 else state.discount**age
        for arm in range(state.arms):
            for part in range(WIDTH):
                row[arm, part] *= factor
        row[0, _AS_OF] = state.outcomes[0]
    return row
