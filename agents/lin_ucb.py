"""LinUCB with a separate model for each arm (Li, Chu, Langford and Schapire 2010)."""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import chance_as_best, moments

from ._shared.regression import regressors
from ._shared.settings import number

_VECTOR = 8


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
        self, alpha: float = 1.0, *, ridge: float = 1.0, bins: int = 1, **settings: Any
    ) -> None:
        super().__init__(bins=bins, **settings)
        self.alpha, self.ridge = number(alpha, "alpha"), number(ridge, "ridge", zero=False)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        """A group's model has a row for each term: for each arm, its row of S and its coefficient.

        A⁻¹ is SSᵀ, which Potter's update keeps positive where Sherman and Morrison's may not.
        """
        columns = regressors(self, problem)
        terms = len(columns) + 1
        blank: Any = np.zeros((terms, problem.arms, terms + 1 + -(terms + 1) % _VECTOR))
        blank[..., :terms] = np.eye(terms)[:, None] / math.sqrt(self.ridge)
        blank = blank.reshape(terms, -1)
        own = {
            "alpha": self.alpha,
            "columns": columns,
            "gains": np.zeros(terms),
            "blank_model": blank,
        }
        own |= {"models": np.broadcast_to(blank, (count, *blank.shape))}
        return self.sums_state(problem, count) | own | {"products": np.zeros(blank.shape[1])}

    @staticmethod
    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
        products, terms = state.products, np.uint64(len(state.gains))
        _multiply(
            state, state.models[np.uint64(group)], features, np.uint64(0), np.uint64(len(products))
        )
        width = np.uint64(len(products) // state.arms)
        for arm in range(state.arms):
            first = np.uint64(arm) * width
            bonus = state.alpha * math.sqrt(_squares(products, first, terms))
            state.scores[arm] = products[first + terms] + bonus
        return best_allowed(state, rng), None

    @staticmethod
    def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
        moments.note_overall(state, outcome)
        moments.add(state, state.beliefs[group, arm], outcome)
        model, products, terms = (
            state.models[np.uint64(group)],
            state.products,
            np.uint64(len(state.gains)),
        )
        width = np.uint64(len(products) // state.arms)
        first = np.uint64(arm) * width
        _multiply(state, model, features, first, first + width)
        total, error = 1 + _squares(products, first, terms), outcome - products[first + terms]
        gains = state.gains
        for term in range(terms):
            gains[term] = 0
        for k in range(first, first + terms):
            for term in range(terms):
                gains[term] += model[term, k] * products[k]
        shrink = 1 / (total + math.sqrt(total))
        products[first + terms] = -error / (total * shrink)
        for term in range(terms):
            gain = gains[term] * shrink
            for k in range(first, first + width):
                model[term, k] -= gain * products[k]

    @staticmethod
    def reset(state: Any, group: int, context: int, intents: Any) -> None:
        state.beliefs[group] = 0
        for term in range(len(state.gains)):
            for k in range(len(state.products)):
                state.models[group, term, k] = state.blank_model[term, k]

    def group_estimates(
        self, state: Any, problem: Problem, row: Any, features: Any
    ) -> dict[str, Any]:
        """A ridge fit has no interval, and the arms' plain means would ignore the features."""
        return {}


def _multiply(state: Any, model: Any, features: Any, first: Any, last: Any) -> None:
    """xᵀS and the prediction, in these places of `state.products`."""
    products = state.products
    for k in range(first, last):
        products[k] = model[0, k]
    for place in range(len(state.columns)):
        x, row = features[state.columns[place]], model[place + 1]
        for k in range(first, last):
            products[k] += x * row[k]


def _squares(products: Any, first: Any, count: Any) -> float:
    total = 0.0
    for k in range(first, first + count):
        total += products[k] * products[k]
    return total
