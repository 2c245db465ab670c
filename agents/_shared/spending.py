"""Boundaries that spend a type I error over looks (Lan and DeMets 1983).

The density of the score among trials that go on is carried from look to look by Simpson's rule
(Armitage, McPherson and Rowe 1969).
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

SPENDING = {
    "obrien-fleming": lambda alpha, t: 2 * _above(-scipy.special.ndtri(alpha / 2) / math.sqrt(t)),
    "pocock": lambda alpha, t: alpha * math.log(1 + (math.e - 1) * t),
}
_FAR, _MOST_POINTS = 8.5, 2000


def boundary(spending: str, alpha: float, sides: int, fractions: tuple[float, ...]) -> float:
    """For z at the last of these rising fractions of the information."""
    for looks in range(1, len(fractions), 100):  # This keeps the recursion shallow.
        _after(spending, alpha / sides, sides, fractions[:looks])
    return float(_after(spending, alpha / sides, sides, fractions)[0])


@lru_cache(4096)
def _after(spending: str, alpha: float, sides: int, fractions: tuple[float, ...]) -> Any:
    """The boundary, and the scores and masses of the trials that came to this look."""
    *earlier, now = fractions
    scores, masses, before, spent = np.zeros(1), np.ones(1), 0.0, 0.0
    if earlier:
        before, spent = earlier[-1], SPENDING[spending](alpha, earlier[-1])
        bound, former, its_masses, its_sd = _after(spending, alpha, sides, tuple(earlier))
        high = min(bound, _FAR) * math.sqrt(before)
        low = -high if sides == 2 else -_FAR * math.sqrt(before)
        finest = min(its_sd, math.sqrt(now - before)) / 6
        scores = np.linspace(
            low, high, 2 * min(int((high - low) / finest / 2) + 20, _MOST_POINTS) + 1
        )
        weights = np.r_[1, np.resize([4, 2], len(scores) - 2), 1] * (scores[1] - scores[0]) / 3
        kernel = np.exp(-(((scores[:, None] - former) / its_sd) ** 2) / 2)
        masses = weights * (kernel @ its_masses) / (its_sd * math.sqrt(2 * math.pi))
    sd, allowed = math.sqrt(now - before), SPENDING[spending](alpha, now) - spent

    def excess(z: float) -> float:
        return float(masses @ _above((z * math.sqrt(now) - scores) / sd) - allowed)

    bound = math.inf if excess(37) >= 0 else scipy.optimize.brentq(excess, -_FAR, 37, xtol=1e-10)
    return bound, scores, masses, sd


def _above(z: Any) -> Any:
    return scipy.special.ndtr(-z)
