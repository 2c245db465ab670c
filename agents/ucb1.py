"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002)."""

import math
from collections.abc import Sequence
from typing import Any, Never

from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import Source, Steps, chance_as_best, whole_number
from scmsim.bandit.toolkit.moments import COUNT, SUM, units_in

from ._shared import sliding
from ._shared.exploring import outcome_range


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    level = 2 * math.log(max(units_in(state.beliefs[group]), 1))
    for arm in range(state.arms):
        n, total = state.beliefs[group, arm, COUNT], state.beliefs[group, arm, SUM]
        state.scores[arm] = total / n + state.reach * math.sqrt(level / n) if n else math.inf
    return best_allowed(state, rng), None


class UCB1(Rule):
    """Plays the largest mean + √(2 ln t / n), with outcomes scaled to run from 0 to 1.

    With a `window`, only so many of the latest outcomes count (Garivier and Moulines 2011).

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": UCB1()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 100)
    True
    """

    check_bounds = False
    pick = staticmethod(_pick)
    group_propensity = staticmethod(chance_as_best)

    window: int | None = None

    def __init__(
        self,
        *,
        context: Sequence[str] | None = None,
        bins: int = 8,
        calibration: Source | None = None,
        window: int | None = None,
        **unknown: Never,
    ) -> None:
        super().__init__(context=context, bins=bins, calibration=calibration, **unknown)
        if window is not None:
            self.window = whole_number(window, "window")

    def compiled_steps(self) -> Steps:
        steps = super().compiled_steps()
        if self.window:
            return steps._replace(observe=sliding.observe, reset=sliding.reset, forgets=True)
        return steps

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        state = super().state_for(problem, count) | {"reach": outcome_range(self, problem)}
        return state | sliding.new_window(problem, count, self.window) if self.window else state
