"""Thompson sampling."""

from collections.abc import Sequence
from typing import Any, Never

from scmsim.bandit import Problem, Rule
from scmsim.bandit.toolkit import Source, Steps

from ._shared import beliefs
from ._shared.discounting import Discounted
from ._shared.settings import number


class Thompson(Rule):
    """Thompson sampling within each observed context. It ignores intents.

    With a `discount` such as 0.99, every count is multiplied by it at each outcome, so that it
    follows a world that drifts.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": Thompson()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 30)
    True
    """

    check_bounds = False
    pick = staticmethod(beliefs.pick)
    group_propensity = staticmethod(beliefs.propensity)
    observe = staticmethod(beliefs.observe)
    absorb = staticmethod(beliefs.absorb)
    reset = staticmethod(beliefs.reset)

    discount: float | None = None

    def __init__(
        self,
        *,
        context: Sequence[str] | None = None,
        bins: int = 8,
        calibration: Source | None = None,
        discount: float | None = None,
        **unknown: Never,
    ) -> None:
        super().__init__(context=context, bins=bins, calibration=calibration, **unknown)
        if discount is not None:
            self.discount = number(discount, "discount", 1, zero=False)

    def compiled_steps(self) -> Steps:
        if self.discount:
            return Discounted(self.discount).compiled_steps()
        return super().compiled_steps()

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        if self.discount:
            return Discounted(self.discount).state_for(problem, count)
        return beliefs.new_beliefs(problem, count)

    def summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        if self.discount:
            return Discounted(self.discount).summary(state, problem, rows)
        return super().summary(state, problem, beliefs.sums_of(state, rows))
