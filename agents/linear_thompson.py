"""Thompson sampling with a linear model of each arm's outcome."""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, WIDTH

from ._shared.regression import predict, regressors, rotate_in


def _fill(row: Any, columns: Any, features: Any, outcome: float) -> None:
    row[0], row[-1] = 1, outcome
    for place in range(np.uint64(len(columns))):
        row[place + np.uint64(1)] = features[np.uint64(columns[place])]


def _pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    """Only the draw's value at these features matters, and that is one Student's t."""
    spread = moments.variance(state.overall)
    for arm in range(np.uint64(state.arms)):
        sums = state.beliefs[np.uint64(group), arm]
        _fill(state.row, state.columns, features, 0.0)
        fitted, leverage, squares, rank = predict(sums[WIDTH:], state.row)
        state.scores[arm] = math.inf
        if leverage < math.inf:
            noise = moments.student_draw(rng, leverage * (squares + spread), sums[COUNT] - rank)
            state.scores[arm] = fitted + noise
    return best_allowed(state, rng), None


def _tally(state: Any, sums: Any, features: Any, arm: int, outcome: float, memo: None) -> None:
    moments.add(state, sums, outcome)
    _fill(state.row, state.columns, features, outcome - state.overall[ORIGIN])
    rotate_in(sums[WIDTH:], state.row)


def _merge(state: Any, sums: Any, more: Any) -> None:
    moments.merge(state, sums, more[:WIDTH])
    size = len(state.row)
    for j in range(size):
        for k in range(size):
            state.row[k] = more[WIDTH + j * size + k]
        rotate_in(sums[WIDTH:], state.row)


class LinearThompson(Rule):
    """Each arm's mean is linear in the context's numbers, anew for each combination of its labels.

    The coefficients have a flat prior, so neither the features' units nor the outcome's matter.

    >>> from scmsim import Study
    >>> from scmsim import SCM, Bandit, Bernoulli, Normal
    >>> world = SCM({"C": Normal(0, 1), "X": Bernoulli(0.5), "Y": Normal(lambda X, C: X * C, 1)})
    >>> bandit = Bandit(world, treatment="X", outcome="Y", context=["C"])
    >>> regret = Study(bandit, {"a": LinearThompson()}, 1000, 50).run().regret["a"].mean()
    >>> bool(regret < 50)
    True
    """

    check_bounds = False
    regresses = True
    pick = staticmethod(_pick)
    tally = staticmethod(_tally)
    merge = staticmethod(_merge)

    def __init__(self, *, bins: int = 1, **settings: Any) -> None:
        super().__init__(bins=bins, **settings)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        columns = regressors(self, problem)
        size = len(columns) + 2
        scratch = {"columns": columns, "row": np.zeros(size)}
        return self.sums_state(problem, count, WIDTH + size * size) | scratch

    def group_estimates(
        self, state: Any, problem: Problem, row: Any, features: Any
    ) -> dict[str, Any]:
        at = np.array([1, *features[state.columns], 0])
        fits = [predict(sums[WIDTH:], at.copy()) for sums in row]
        fitted, leverage, squares, rank = np.array(fits).T
        unknown = np.where(np.isinf(leverage), np.nan, 0)
        freedom = row[:, COUNT] - rank
        sd = np.sqrt((leverage + unknown) * squares / np.maximum(freedom, 1))
        mean = state.overall[ORIGIN] + fitted + unknown
        return moments.student_summary(row[:, COUNT], mean, sd, freedom)
