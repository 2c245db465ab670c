"""Random draws for agents' compiled functions. `rng` is the one that the loop hands to them.

Plain Python can call them too, if it lets the generator wrap around:

>>> rng = np.zeros(1, np.uint64)
>>> with np.errstate(over="ignore"):
...     print(0 < uniform(rng) < 1, integer(rng, 1), abs(normal(rng)) < 9, gamma(rng, 2.0) > 0)
...     print(beta(rng, 99.0, 1.0) > 0.5, largest_beta(rng, np.array([1.0, 99, 99, 1])))
True 0 True True
True 1
"""

import math

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.engine.variates import gamma_from_one, next_uniform, standard_normal
from scmsim.model.domain import Array

__all__ = ["argmax", "beta", "gamma", "integer", "largest_beta", "normal", "uniform"]

_HUGE = 1e150


def uniform(rng: Array) -> float:
    """Strictly between 0 and 1."""
    return next_uniform(rng)


def integer(rng: Array, n: int) -> int:
    """One of 0, ..., n - 1."""
    return int(uniform(rng) * n)


def normal(rng: Array) -> float:
    """With mean 0 and standard deviation 1."""
    return standard_normal(rng)


def gamma(rng: Array, shape: float) -> float:
    """With rate 1, by Marsaglia and Tsang's method (2000)."""
    return gamma_from_one(rng, shape) if 1 <= shape <= _HUGE else _unusual_gamma(rng, shape)


@seldom
def _unusual_gamma(rng: Array, shape: float) -> float:
    if not 0 < shape < 1:
        raise ValueError("draw.beta and draw.gamma need positive, finite shapes")
    return float(gamma_from_one(rng, shape + 1) * uniform(rng) ** (1 / shape))


def beta(rng: Array, a: float, b: float) -> float:
    """With mean a / (a + b)."""
    first = gamma(rng, a)
    total = first + gamma(rng, b)
    # Both underflow only for tiny shapes, where all the mass lies at the two ends.
    return first / total if total > 0 else float(np.float64(uniform(rng) < a / (a + b)))


@seldom
def largest_beta(rng: Array, shapes: Array) -> int:
    """Which of several Beta draws is the largest. `shapes` is a, b, a, b, ..., all at least 1."""
    best, top = 0, 0.0
    for place in range(len(shapes) >> 1):
        a, b = shapes[np.uint64(2 * place)], shapes[np.uint64(2 * place + 1)]
        if not (a >= 1 and b >= 1 and a + b <= _HUGE):
            raise ValueError("draw.largest_beta needs finite shapes of at least 1")
        first, second = gamma_from_one(rng, a), gamma_from_one(rng, b)
        # Arithmetic keeps the best, since no branch on it is predictable.
        odds = first / second
        best, top = best + (odds > top) * (place - best), max(odds, top)
    return best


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
