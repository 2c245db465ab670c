"""Bayes-UCB (Kaufmann, Cappé and Garivier 2012)."""

from typing import Any

import numpy as np
import scipy

from scmsim.bandit import Arm, IndexRule


class BayesUCB(IndexRule):
    """Plays the largest posterior quantile of order 1 - 1 / (t + 1).

    A 0/1 outcome has a Beta(1, 1) prior. Any other has a flat one, and normal noise with the
    standard deviation of all outcomes so far.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": BayesUCB()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 50)
    True
    """

    def index(self, arm: Arm) -> Any:
        order = 1 - 1 / (arm.t + 1)
        # Both sides of np.where are worked out, and the slow quantile returns at once for NaN.
        wins = np.where(arm.is_binary, arm.total, np.nan)
        beta = scipy.special.betaincinv(wins + 1, arm.n - wins + 1, order)
        normal = arm.mean + arm.pooled_sd * scipy.special.ndtri(order) / np.sqrt(arm.n)
        return np.where(arm.is_binary, beta, normal)
