"""Thompson sampling that takes the noise to be normal, with one standard deviation for all arms."""

import math
from typing import Any

from scmsim import draw
from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit.moments import COUNT, SUM, variance

from ._shared.settings import number


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    sd = state.sd or math.sqrt(variance(state.overall))
    for arm in range(state.arms):
        n, total = state.beliefs[group, arm, COUNT], state.beliefs[group, arm, SUM]
        state.scores[arm] = total / n + sd * draw.normal(rng) / math.sqrt(n) if n else math.inf
    return best_allowed(state, rng), None


class GaussianThompson(Rule):
    """Draws each mean from N(mean, sd² / n). By default `sd` is that of all outcomes so far.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": GaussianThompson(sd=0.5)}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 50)
    True
    """

    check_bounds = False
    pick = staticmethod(_pick)

    def __init__(self, sd: float | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.sd = None if sd is None else number(sd, "sd", zero=False)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return super().state_for(problem, count) | {"sd": self.sd or 0.0}
