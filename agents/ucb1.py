"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002)."""

import math
from typing import Any

from scmsim.bandit import Problem, Rule, StoredAs, best_allowed
from scmsim.bandit.choosing import chance_as_best
from scmsim.bandit.moments import COUNT, SUM, units_in

from ._shared.exploring import outcome_range


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    level = 2 * math.log(max(units_in(state.beliefs[group]), 1))
    for arm in range(state.arms):
        n, total = state.beliefs[group, arm, COUNT], state.beliefs[group, arm, SUM]
        state.scores[arm] = total / n + state.reach * math.sqrt(level / n) if n else math.inf
    return best_allowed(state, rng), None


class UCB1(Rule):
    """Plays the largest mean + √(2 ln t / n), with outcomes scaled to run from 0 to 1.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": UCB1()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 100)
    True
    """

    _stored_as = StoredAs("UCB1", version=1)
    check_bounds = False
    pick = staticmethod(_pick)
    chance = staticmethod(chance_as_best)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return super().state_for(problem, count) | {"reach": outcome_range(self, problem)}
