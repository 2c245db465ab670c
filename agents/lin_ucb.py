"""LinUCB with a separate model for each arm (Li, Chu, Langford and Schapire 2010)."""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import chance_as_best, moments
from scmsim.bandit.toolkit.rows import LANES, add_outer, combine_rows, dot

from ._shared.regression import regressors
from ._shared.settings import number

_NONE = -1


class LinUCB(Rule):
    """Plays the largest ridge prediction + `alpha` √(xᵀA⁻¹x), for x of 1 and the features.

    The features' and the outcome's units matter, so keep both near 1.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import wine
    >>> bool(Study(wine.study().bandit, {"a": LinUCB()}, 1000, 20).run().regret["a"].mean() < 50)
    True
    """

    check_bounds, regresses, forgets = False, True, True
    group_propensity = staticmethod(chance_as_best)

    def __init__(
        self, alpha: float = 1.0, ridge: float = 1.0, *, bins: int = 1, **settings: Any
    ) -> None:
        super().__init__(bins=bins, **settings)
        self.alpha, self.ridge = number(alpha, "alpha"), number(ridge, "ridge", zero=False)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        """A⁻¹ is SSᵀ, which Potter's update keeps positive where Sherman and Morrison's may not.

        An arm's model is S with its coefficients as a further column.
        """
        columns = regressors(self, problem)
        terms = len(columns) + 1
        width = terms + 1 + -(terms + 1) % LANES
        blank = np.eye(terms, width) / math.sqrt(self.ridge)
        return self.sums_state(problem, count) | {
            "alpha": self.alpha,
            "columns": columns,
            "blank_model": blank,
            "models": np.broadcast_to(blank, (count, problem.arms, terms, width)),
            "x": np.ones(terms),
            "products": np.zeros((problem.arms, width)),
            "gains": np.zeros(terms),
            "sizes": np.zeros(problem.arms),
            "picked": np.full(1, _NONE),
        }

    @staticmethod
    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
        _predict(state, group, features)
        for arm in range(np.uint64(state.arms)):
            bonus = state.alpha * math.sqrt(state.sizes[arm])
            state.scores[arm] = state.products[arm, np.uint64(len(state.x))] + bonus
        return best_allowed(state, rng), None

    @staticmethod
    def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
        moments.note_overall(state, outcome)
        moments.add(state, state.beliefs[group, arm], outcome)
        if not _is_predicted(state, group, features):
            _predict(state, group, features)
        own, terms, state.picked[0] = np.uint64(arm), np.uint64(len(state.x)), _NONE
        model, products, gains = (
            state.models[np.uint64(group), own],
            state.products[own],
            state.gains,
        )
        for term in range(terms):
            gains[term] = dot(model[term], products, len(gains))
        total, error = 1 + state.sizes[own], outcome - products[terms]
        root = math.sqrt(total)
        products[terms] = -error * (1 + 1 / root)  # Once scaled, this is error / total.
        add_outer(model, gains, products, -1 / (total + root))

    @staticmethod
    def reset(state: Any, group: int, context: int, intents: Any) -> None:
        state.beliefs[group], state.picked[0] = 0, _NONE
        for arm in range(state.arms):
            for term in range(len(state.x)):
                for k in range(state.products.shape[1]):
                    state.models[group, arm, term, k] = state.blank_model[term, k]

    def group_estimates(
        self, state: Any, problem: Problem, row: Any, features: Any
    ) -> dict[str, Any]:
        """A ridge fit has no interval, and the arms' plain means would ignore the features."""
        return {}


def _predict(state: Any, group: int, features: Any) -> None:
    """For each arm, xᵀS and the prediction as its `products`, and xᵀA⁻¹x as its size."""
    for place in range(np.uint64(len(state.columns))):
        state.x[place + np.uint64(1)] = features[np.uint64(state.columns[place])]
    for arm in range(np.uint64(state.arms)):
        combine_rows(state.products[arm], state.x, state.models[np.uint64(group), arm])
        state.sizes[arm] = dot(state.products[arm], state.products[arm], len(state.x))
    state.picked[0] = group


def _is_predicted(state: Any, group: int, features: Any) -> bool:
    """Without a delay, an outcome is that of the unit just predicted."""
    for place in range(np.uint64(len(state.columns))):
        if state.x[place + np.uint64(1)] != features[np.uint64(state.columns[place])]:
            return False
    return bool(state.picked[0] == group)
