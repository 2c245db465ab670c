"""Random draws for agents' compiled functions. `rng` is the one that the loop hands to them."""

import math

import numpy as np

from scmsim.engine.noise import STEP, uniform_at
from scmsim.engine.normal import normal_quantile
from scmsim.model.domain import Array

__all__ = ["argmax", "beta", "gamma", "integer", "normal", "uniform"]


def uniform(rng: Array) -> float:
    """Strictly between 0 and 1."""
    counter = rng[0] + STEP
    rng[0] = counter
    return float(uniform_at(counter))


def integer(rng: Array, n: int) -> int:
    """One of 0, ..., n - 1."""
    return int(uniform(rng) * n)


def normal(rng: Array) -> float:
    """With mean 0 and standard deviation 1."""
    return normal_quantile(uniform(rng))


def gamma(rng: Array, shape: float) -> float:
    """With rate 1, by Marsaglia and Tsang's method (2000)."""
    if not 0 < shape < math.inf:
        raise ValueError("a shape must be positive and finite")
    boost = 1.0
    if shape < 1:
        boost = uniform(rng) ** (1 / shape)
        shape += 1
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        z, u = normal(rng), uniform(rng)
        root = 1 + c * z
        cube, square = root * root * root, z * z
        if root > 0 and (
            u < 1 - 0.0331 * square * square
            or math.log(u) < 0.5 * square + d * (1 - cube + math.log(cube))
        ):
            return boost * d * cube


def beta(rng: Array, a: float, b: float) -> float:
    """With mean a / (a + b)."""
    first = gamma(rng, a)
    total = first + gamma(rng, b)
    # Both underflow only for tiny shapes, where all the mass lies at the two ends.
    return first / total if total > 0 else float(np.float64(uniform(rng) < a / (a + b)))


def argmax(rng: Array, values: Array) -> int:
    """The position of the largest value. Ties break at random."""
    best, ties = 0, 0
    for i in range(len(values)):
        if math.isnan(values[i]):
            raise ValueError("argmax was given a NaN")
        if values[i] > values[best]:
            best, ties = i, 1
        elif values[i] == values[best]:
            ties += 1
            if ties > 1 and uniform(rng) * ties < 1:
                best = i
    return best
