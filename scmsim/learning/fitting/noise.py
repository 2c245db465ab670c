"""Noise whose spread depends on the parents, or whose shape is that of the residuals."""

from dataclasses import dataclass

import numpy as np

from scmsim.data.regression import least_squares
from scmsim.learning.fitting.predictor import Predictor
from scmsim.model.domain import Array

_MOST_BINS, _MOST_STEPS = 200, 30


@dataclass(frozen=True)
class Spread:
    """A standard deviation that stays within the range that it has in the table."""

    logarithm: Predictor
    least: float
    most: float

    def __call__(self, *columns: Array) -> Array:
        return np.asarray(np.exp(self.logarithm(*columns).clip(self.least, self.most)))


def log_spread(matrix: Array, residuals: Array, weights: Array) -> Array:
    """The coefficients of log sd, by a gamma regression of the residuals' sizes."""
    sizes = abs(residuals) + 1e-6 * abs(residuals).mean()
    slopes = least_squares(matrix, np.log(sizes), weights)
    for _ in range(_MOST_STEPS):
        step = least_squares(matrix, sizes / np.exp(slopes @ matrix) - 1, weights)
        largest = abs(step @ matrix).max()
        slopes = slopes + step / max(largest, 1)
        if largest < 1e-4:
            break
    squares = weights @ (residuals / np.exp(slopes @ matrix)) ** 2
    slopes[0] += np.log(squares / max(weights.sum() - len(matrix), 1)) / 2
    return slopes


def histogram(values: Array, weights: Array, fine: bool = False) -> tuple[Array, Array]:
    """Densities and edges, of bins of equal chance.

    A wide last bin would put a long tail too far out, so `fine` bins narrow to one row at the ends.
    """
    used = values[weights > 0]
    levels = np.linspace(0, 1, int(min(len(used) ** 0.4, _MOST_BINS)) + 2)
    if fine:
        tail = np.geomspace(1 / len(used), 0.5, 60)
        levels = np.concatenate([np.linspace(0, 1, _MOST_BINS + 1), tail, 1 - tail])
    edges = np.unique(np.quantile(used, levels, method="nearest" if fine else "linear"))
    if fine and len(edges) > 2:  # Each of those rows is within a bin, and not at its edge.
        edges = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
    return np.histogram(values, edges, weights=weights, density=True)


def mean_of(heights: Array, edges: Array, power: int = 1) -> float:
    return float(heights @ np.diff(edges ** (power + 1)) / (power + 1))


def log_density(heights: Array, edges: Array, values: Array) -> Array:
    return np.asarray(np.log(heights[np.searchsorted(edges[1:-1], values, "right")].clip(1e-300)))


def misses_moments(values: Array, weights: Array, heights: Array, edges: Array) -> bool:
    """Whether a histogram's mean or variance is off by over half of its standard error."""
    centre = np.average(values, weights=weights)
    for power in (1, 2):
        powers = (values - centre) ** power
        wanted = np.average(powers, weights=weights)
        variance = np.average((powers - wanted) ** 2, weights=weights) / weights.sum()
        if (mean_of(heights, edges - centre, power) - wanted) ** 2 > variance / 4:
            return True
    return False
