"""Thompson sampling."""

from typing import Any

from scmsim.bandit import Problem, StoredAs

from ._shared import beliefs, moments
from ._shared.rule import Rule, Steps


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
    _steps = Steps(beliefs.pick, beliefs.observe, moments.tally, beliefs.absorb, beliefs.reset)

    def _state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        return beliefs.new_beliefs(problem, count)

    def _summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        return super()._summary(state, problem, beliefs.sums_of(state, rows))
