"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002)."""

import math
from collections.abc import Sequence
from typing import Any, Never

from scmsim.bandit import Problem, StoredAs, best_allowed
from scmsim.bandit.choosing import chance_as_best
from scmsim.bandit.moments import COUNT, SUM, units_in
from scmsim.bandit.participants import Source
from scmsim.bandit.rule import Steps
from scmsim.errors import whole_number

from ._shared import sliding
from ._shared.exploring import outcome_range
from ._shared.variants import WithVariant


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    level = 2 * math.log(max(units_in(state.beliefs[group]), 1))
    for arm in range(state.arms):
        n, total = state.beliefs[group, arm, COUNT], state.beliefs[group, arm, SUM]
        state.scores[arm] = total / n + state.reach * math.sqrt(level / n) if n else math.inf
    return best_allowed(state, rng), None


class UCB1(WithVariant):
    """Plays the largest mean + √(2 ln t / n), with outcomes scaled to run from 0 to 1.

    With a `window`, only so many of the latest outcomes count (Garivier and Moulines 2011).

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
            self._take_steps()

    def _own_steps(self) -> Steps | None:
        forgetting = {"observe": sliding.observe, "reset": sliding.reset, "forgets": True}
        return type(self)._steps._replace(**forgetting) if self.window else None  # type: ignore[arg-type]

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        state = super().state_for(problem, count) | {"reach": outcome_range(self, problem)}
        return state | sliding.new_window(problem, count, self.window) if self.window else state
