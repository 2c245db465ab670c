"""MOSS (Audibert and Bubeck 2009)."""

from typing import Any

import numpy as np

from scmsim.bandit import Arm, IndexRule

from ._shared.settings import number


class MOSS(IndexRule):
    """Plays the largest mean + √(c max(0, ln(horizon / (arms n))) / n), for outcomes from 0 to 1.

    Other outcomes are scaled to that range. In every group it takes the study's whole horizon.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": MOSS()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 50)
    True
    """

    c = 1.0

    def __init__(self, c: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        self.c = number(c, "c")

    def index(self, arm: Arm) -> Any:
        level = np.maximum(0, np.log(arm.horizon / (arm.arms * arm.n)))
        return arm.mean + arm.outcome_range * np.sqrt(self.c * level / arm.n)
