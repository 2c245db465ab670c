"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002)."""

from collections.abc import Sequence
from typing import Any, Never

import numpy as np

from scmsim.bandit import Arm, IndexRule, Problem
from scmsim.bandit.toolkit import Source, Steps, sliding, whole_number


class UCB1(IndexRule):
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

    def index(self, arm: Arm) -> Any:
        # Written so, it takes no root or quotient for an arm that was not played.
        return arm.mean + arm.outcome_range * np.sqrt(2 * np.log(arm.t)) * arm.n**-0.5

    def compiled_steps(self) -> Steps:
        steps = super().compiled_steps()
        if self.window:
            return steps._replace(observe=sliding.observe, reset=sliding.reset, forgets=True)
        return steps

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        state = super().state_for(problem, count)
        return state | sliding.new_window(problem, count, self.window) if self.window else state
