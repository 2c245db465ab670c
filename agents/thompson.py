"""Thompson sampling."""

from typing import Any

from scmsim.bandit import Problem, Rule, StoredAs

from ._shared import beliefs


class Thompson(Rule):
    """Thompson sampling within each observed context. It ignores intents.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": Thompson()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 30)
    True
    """

    _stored_as = StoredAs("Thompson", version=1)
    check_bounds = False
    pick = staticmethod(beliefs.pick)
    chance = staticmethod(beliefs.chance)
    observe = staticmethod(beliefs.observe)
    absorb = staticmethod(beliefs.absorb)
    reset = staticmethod(beliefs.reset)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return beliefs.new_beliefs(problem, count)

    def summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        return super().summary(state, problem, beliefs.sums_of(state, rows))
