"""The count, sum and sum of squares of an arm's outcomes, and the posterior of its mean.

Outcomes are measured from an origin, so that a large offset costs no digits. It is the least
outcome if there is one, and otherwise the first that is seen.
"""

import math
from typing import Any

import numpy as np
import scipy

from scmsim import draw
from scmsim.bandit.agent import Problem
from scmsim.bandit.toolkit.state import State
from scmsim.data.intervals import student

COUNT, SUM, SQUARES, ORIGIN = range(4)
WIDTH = 3


def new_overall(problem: Problem) -> State:
    bounds = (0.0, 1.0) if problem.binary else problem.bounds
    return State(
        arms=problem.arms,
        anchored=bounds is not None,
        overall=np.array([0, 0, 0, bounds[0] if bounds else 0], float),
        scores=np.zeros(problem.arms),
    )


def note_overall(state: Any, outcome: float) -> None:
    if state.overall[COUNT] == 0 and not state.anchored:
        state.overall[ORIGIN] = outcome
    add(state, state.overall, outcome)


def add(state: Any, sums: Any, outcome: float) -> None:
    outcome -= state.overall[ORIGIN]
    sums[COUNT] += 1
    sums[SUM] += outcome
    sums[SQUARES] += outcome * outcome


def merge(state: Any, sums: Any, more: Any) -> None:
    for i in range(len(more)):
        sums[i] += more[i]


def units_in(row: Any) -> float:
    """Over the arms of one group."""
    total = 0.0
    for arm in range(len(row)):
        total += row[arm, COUNT]
    return total


def scatter(sums: Any) -> float:
    """The sum of squares about the mean."""
    return float(max(sums[SQUARES] - sums[SUM] ** 2 / max(sums[COUNT], 1), 0.0))


def variance(sums: Any) -> float:
    return float(scatter(sums) / max(sums[COUNT] - 1, 1))


def student_draw(rng: Any, squares: float, freedom: float) -> float:
    """A draw of the noise, given its sum of squares.

    One degree of freedom fewer keeps an unlucky start from ruling an arm out.
    """
    return math.sqrt(squares / (2 * draw.gamma(rng, max(freedom - 1, 1) / 2))) * draw.normal(rng)


def draw_mean(rng: Any, count: float, total: float, squares: float) -> float:
    """From a flat prior. An untried arm's draw is infinite."""
    if count == 0:
        return math.inf
    return total / count + student_draw(rng, squares / count, count - 1)


def summary(sums: Any, origin: float, binary: bool) -> dict[str, Any]:
    """From [..., sum]: a rate's posterior from Beta(1, 1), or a sample's mean and its error."""
    n, total, squares = sums[..., COUNT], sums[..., SUM], sums[..., SQUARES]
    if binary:
        mean = (total + 1) / (n + 2)
        low, high = (scipy.special.betaincinv(total + 1, n - total + 1, p) for p in (0.025, 0.975))
        sd = np.sqrt(mean * (1 - mean) / (n + 3))
        return {"n": n, "mean": mean, "sd": sd, "low": low, "high": high}
    with np.errstate(divide="ignore", invalid="ignore"):
        sd = np.sqrt((squares - total * total / n).clip(0) / (n - 1) / n)
        return student_summary(n, origin + total / n, sd, n - 1)


def student_summary(n: Any, mean: Any, sd: Any, freedom: Any) -> dict[str, Any]:
    sd = np.where(freedom > 0, sd, np.nan)
    reach = student(np.maximum(freedom, 1)) * sd
    return {"n": n, "mean": mean, "sd": sd, "low": mean - reach, "high": mean + reach}
