"""GP-UCB (Srinivas, Krause, Kakade and Seeger 2010), on an even grid of doses."""

import math
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Agent, Problem, Step
from scmsim.bandit.toolkit import moments, whole_number
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, SUM
from scmsim.bandit.toolkit.rows import LANES, add_outer

from ._shared.settings import number

_MOST_POINTS = 1024


class GPUCB(Agent):
    """Plays the dose with the largest posterior mean + √(2 ln t) standard deviations.

    Each context has a Gaussian process whose `length` scale is a share of the doses' range. Its
    mean and variance, and the noise's variance, are those of all outcomes so far.

    >>> from scmsim.scenarios import toy_dose
    >>> regret = toy_dose.study().run().summary()["regret"]
    >>> bool(regret["GPUCB"] < regret["Random"] / 5)
    True
    """

    plays, check_bounds = ("doses",), False

    def __init__(self, length: float = 0.05, *, points: int = 128, **settings: Any) -> None:
        super().__init__(**settings)
        self.length = number(length, "length", zero=False)
        self.points = whole_number(points, "points", 2, _MOST_POINTS)

    def state(self, problem: Problem) -> dict[str, Any]:
        assert problem.doses
        grid, width = np.linspace(0, 1, self.points), self.points + -self.points % LANES
        prior = np.zeros((self.points, width))
        prior[:, : self.points] = np.exp(-0.5 * (np.subtract.outer(grid, grid) / self.length) ** 2)
        prior[prior < 1e-30] = 0  # Their products would underflow, which is slow.
        return {
            "doses": np.linspace(*problem.doses, self.points),
            "covariances": np.broadcast_to(prior, (problem.contexts, *prior.shape)),
            # The fits to the outcomes and to a constant give the posterior mean for any prior mean.
            "fits": np.zeros((problem.contexts, 2, self.points)),
            "counts": np.zeros(problem.contexts),
            "overall": np.zeros(ORIGIN + 1),
            "anchored": False,
            "gains": np.zeros(self.points),
            "row": np.zeros(width),
            "scores": np.zeros(self.points),
        }

    @staticmethod
    def choose(state: Any, seen: Step, rng: Any) -> tuple[float, int]:  # type: ignore[override]
        overall, fits, covariance = (
            state.overall,
            state.fits[seen.context],
            state.covariances[seen.context],
        )
        mean, variance = overall[SUM] / max(overall[COUNT], 1), moments.variance(overall)
        reach = 2 * math.log(2 + state.counts[seen.context]) * (variance if variance > 0 else 1.0)
        for point in range(len(state.scores)):
            bonus = math.sqrt(reach * max(covariance[point, point], 0.0))
            state.scores[point] = fits[0, point] - mean * fits[1, point] + bonus
        point = draw.argmax(rng, state.scores)
        return state.doses[point], point

    @staticmethod
    def learn(state: Any, seen: Step, dose: float, point: int, outcome: float) -> None:  # type: ignore[override]
        moments.note_overall(state, outcome)
        state.counts[seen.context] += 1
        fits, covariance = state.fits[seen.context], state.covariances[seen.context]
        errors = outcome - state.overall[ORIGIN] - fits[0, point], 1 - fits[1, point]
        for other in range(len(state.gains)):
            state.row[other] = covariance[point, other]
            state.gains[other] = gain = covariance[point, other] / (1 + covariance[point, point])
            fits[0, other] += gain * errors[0]
            fits[1, other] += gain * errors[1]
        add_outer(covariance, state.gains, state.row, -1.0)
