"""Each arm's posterior chance of being the best, by quadrature.

All posteriors are laid on one even grid, of log odds for rates. Their densities are smooth there,
so the trapezoid rule with its first correction, and cubic interpolation, err by less than 10^-4.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from scmsim.compiler.kernel import compiled
from scmsim.model.domain import Array

_STEPS_A_SCALE, _MOST_POINTS = 3, 2**20
_TINY = 1e-30


def chances_of_being_best(
    posteriors: Sequence[tuple[float, float]], *, beta: bool, margin: float = 0.0
) -> tuple[list[float], float]:
    """Each arm's chance of the largest mean, and the chance that all lie within `margin`.

    A posterior is the (a, b) of a Beta, both at least 1, or else the mean and sd of a normal.

    >>> best, within = chances_of_being_best([(2, 1), (1, 1)], beta=True, margin=0.5)
    >>> round(best[0], 3), round(within, 3)
    (0.667, 0.75)
    """
    out = np.empty(len(posteriors) + 1)
    _integrator()(np.array(posteriors, float, order="C"), bool(beta), float(margin), out)
    *best, within = out.tolist()
    total = sum(best)
    return [chance / total for chance in best], min(within, 1.0)


@cache
def _integrator() -> Any:
    return compiled(_integrate).specialised(np.ones((2, 2)), True, 0.0, np.empty(3))


def _integrate(posteriors: Array, is_beta: bool, margin: float, out: Array) -> None:
    arms = len(posteriors)
    # A margin added to a rate near 1 outruns the grid, so the rates of failure stand in for them.
    of_failures = is_beta and margin > 0 and posteriors[0, 0] > posteriors[0, 1]
    if of_failures:
        posteriors = posteriors[:, ::-1].copy()
    # The largest of many varies less than each of them.
    fineness = _STEPS_A_SCALE * max(1.0, math.sqrt(math.log(arms) / 1.5))
    ends, low, high, step = np.empty((arms, 2)), math.inf, -math.inf, math.inf
    for arm in range(arms):
        first, last, scale = _extent(posteriors[arm, 0], posteriors[arm, 1], is_beta)
        ends[arm, 0], ends[arm, 1] = first, last
        low, high, step = min(low, first), max(high, last), min(step, scale / fineness)
    step = max(step, (high - low) / _MOST_POINTS)
    points = int((high - low) / step) + 2
    rates, log_rests = np.empty(points), np.empty(points)
    for k in range(points if is_beta else 0):
        odds = math.exp(low + k * step)
        rates[k], log_rests[k] = odds / (1 + odds), -math.log1p(odds)
    # Densities are in units of a step.
    density, below = np.zeros((arms, points)), np.empty((arms, points))
    for arm in range(arms):
        a, b, total = posteriors[arm, 0], posteriors[arm, 1], 0.0
        peak = a * math.log(a / (a + b)) + b * math.log(b / (a + b)) if is_beta else 0.0
        for k in range(points):
            x, slope = low + k * step, 0.0
            if ends[arm, 0] - step <= x <= ends[arm, 1] + step:
                level = (
                    a * x + (a + b) * log_rests[k] - peak if is_beta else -(((x - a) / b) ** 2) / 2
                )
                density[arm, k] = math.exp(level)
                slope = a - (a + b) * rates[k] if is_beta else (a - x) / (b * b)
            total += density[arm, k]
            below[arm, k] = total - density[arm, k] * (0.5 + step * slope / 12)
        for k in range(points):
            density[arm, k], below[arm, k] = density[arm, k] / total, below[arm, k] / total
    out[:] = 0
    spans = np.empty(arms)
    for k in range(points):
        # One arm is at this point. The rest are worse or, for the margin, lie just above it.
        every = 1.0
        for arm in range(arms):
            spans[arm] = max(1 - below[arm, k] if of_failures else below[arm, k], _TINY)
            every *= spans[arm]
        for arm in range(arms):
            out[arm] += every * density[arm, k] / spans[arm]
        if margin > 0:
            place, every = k + margin / step, 1.0
            if is_beta:
                end = rates[k] + margin
                place = (math.log(end / (1 - end)) - low) / step if end < 1 else points
            for arm in range(arms):
                spans[arm] = max(_below_at(below[arm], density[arm], place) - below[arm, k], _TINY)
                every *= spans[arm]
            for arm in range(arms):
                out[arms] += every * density[arm, k] / spans[arm]


def _extent(a: float, b: float, is_beta: bool) -> tuple[float, float, float]:
    """Where a posterior's mass begins and ends, and the scale of its finest detail."""
    if not is_beta:
        return a - 6 * b, a + 6 * b, b
    mode, scale = math.log(a / b), math.sqrt(1 / a + 1 / b)
    return mode - 6 * scale - 9 / a, mode + 6 * scale + 9 / b, min(scale, 0.25)


def _below_at(below: Array, density: Array, place: float) -> float:
    if place >= len(below) - 1:
        return 1.0
    k = int(place)
    t, rise = place - k, below[k + 1] - below[k]
    bend = (1 - t) * (density[k] - rise) - t * (density[k + 1] - rise)
    return float(below[k] + t * (rise + (1 - t) * bend))
