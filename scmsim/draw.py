"""Random draws for agents' compiled functions. `rng` is the one that the loop hands to them.

Plain Python can call them too, if it lets the generator wrap around:

>>> rng = np.zeros(1, np.uint64)
>>> with np.errstate(over="ignore"):
...     print(0 < uniform(rng) < 1, integer(rng, 1), abs(normal(rng)) < 9, gamma(rng, 2.0) > 0)
...     print(beta(rng, 99.0, 1.0) > 0.5, largest_beta(rng, np.array([1.0, 99, 99, 1])))
...     gammas(rng, np.array([1.0, 999]), out := np.empty(2))
...     print(out[0] < out[1])
True 0 True True
True 1
True
"""

import math
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.engine.addressed_variates import unusual_gamma_at, usual_gamma_at
from scmsim.engine.noise import STEP, mix
from scmsim.engine.variates import gamma_from_one, next_uniform, standard_normal
from scmsim.model.domain import Array

__all__ = ["argmax", "beta", "gamma", "gammas", "integer", "largest_beta", "normal", "uniform"]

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


def gammas(rng: Array, shapes: Array, out: Array) -> None:
    """Fill `out` with a draw for each of the `shapes`, several at a time."""
    first, count, unusual = rng[0] + STEP, np.uint64(len(out)), 0
    for i in range(count):
        value = usual_gamma_at(first + np.uint64(i) * STEP, shapes[i])
        out[i] = value if (shapes[i] >= 1) & (shapes[i] <= _HUGE) else 0.0
        unusual += out[i] == 0
    if unusual:
        _finish_gammas(rng, first, shapes, out)
    rng[0] = first + count * STEP


@seldom
def _finish_gammas(spare: Array, first: Any, shapes: Array, out: Array) -> None:
    for i in range(np.uint64(len(out))):
        if out[i] == 0:
            counter = first + np.uint64(i) * STEP
            if 1 <= shapes[i] <= _HUGE:
                out[i] = unusual_gamma_at(counter, shapes[i], spare)
            else:
                spare[0] = mix(counter)
                out[i] = _unusual_gamma(spare, shapes[i])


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
