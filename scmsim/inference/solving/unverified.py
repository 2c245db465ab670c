"""Solve an equation that cannot be traced, on the assumption that it is smooth and monotone."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import scipy

from scmsim.engine.nodes import Node, ancestors
from scmsim.inference.abduction_state import Settled
from scmsim.model.domain import REAL, Array

# Standard scores that span the engine's noise. On evenly spaced ones a staircase can look straight.
_GRID = np.linspace(-8, 8, 33) + 0.1 * np.sin(np.arange(33) ** 2) + np.linspace(-0.02, 0.13, 33)
_STEP = 1e-4
_TOLERANCE = 1e-7


class NotInvertibleError(Exception):
    """The argument says why, to follow the words "its equation"."""


def solve(node: Node, wanted: Array, settled: Settled) -> Array:
    """Set one noise so that the node has its wanted value. Returns that value's log density."""
    unsettled = [n for n in ancestors([node], stop=settled.columns) if n not in settled.columns]
    readers = Counter(parent for other in unsettled for parent in other.parents)
    drawn = [each for each in unsettled if each.noise and each.domain == REAL]
    problem = NotInvertibleError("has no noise that other evidence has left free")
    # The variable's own error term is the likeliest to be invertible, and is read once.
    for source in sorted(drawn, key=lambda each: (readers[each], each not in node.parents)):
        if not settled.is_free(noise := source.parents[0]):
            continue
        try:
            setting, log_density = _along(
                lambda values: settled.peek([node], {noise: values})[0],
                wanted,
                gaussian=bool(noise.parents),
            )
        except NotInvertibleError as reason:
            problem = reason
            continue
        setting = np.where(log_density > -np.inf, setting, settled.peek([noise])[0])
        settled.fix_noise(noise, setting, len(drawn) > 1, np.zeros(1, bool))
        return log_density
    raise problem


def _along(
    equation: Callable[[Array], Array], target: Array, gaussian: bool
) -> tuple[Array, Array]:
    """Each unit's noise at which `equation` gives its target, and the target's log density."""

    def noise_at(score: Array) -> Array:
        return score if gaussian else np.clip(scipy.special.ndtr(score), 2.0**-53, 1 - 2.0**-53)

    def at(score: Array) -> Array:
        return equation(noise_at(score))

    values = np.array([at(np.full(len(target), score)) for score in _GRID])
    steps = np.diff(values, axis=0)
    if ((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any():
        raise NotInvertibleError("both rises and falls with its noise")
    if not steps.any(axis=0).all():
        raise NotInvertibleError("reads each noise only in some units")
    scale = np.abs(target) + np.abs(values[18] - values[14])
    slope = (values[-1] - values[0]) / (_GRID[-1] - _GRID[0])
    straight = gaussian and bool(slope.all())
    if straight:
        score = _GRID[16] + (target - values[16]) / slope
        rounding = 1e-12 * np.abs(values).max(axis=0)
        straight = bool((np.abs(steps - np.outer(np.diff(_GRID), slope)) <= rounding).all())
    if straight:
        solved = np.abs(at(score) - target) <= _TOLERANCE * scale
    else:
        score = _bisect(at, target, slope >= 0)
        here, before, after = at(score), at(score - _STEP), at(score + _STEP)
        solved = np.abs(here - target) <= _TOLERANCE * scale
        flat = ((before == target) | (after == target)) & (np.abs(score) < 7)
        if flat.any() or ((values == target).sum(axis=0) > 1).any():
            raise NotInvertibleError(
                "is flat there, so that the value has a probability of its own"
            )
        slope = (after - before) / (2 * _STEP)
        solved &= slope != 0
    with np.errstate(divide="ignore"):
        log_density = -0.5 * score**2 - np.log(np.abs(slope) * np.sqrt(2 * np.pi))
    return noise_at(score), np.where(solved, log_density, -np.inf)


def _bisect(at: Callable[[Array], Array], target: Array, rising: Array) -> Array:
    score, reach = np.zeros(len(target)), float(_GRID[-1])
    for _ in range(52):
        reach /= 2
        score = score + np.where((at(score) < target) == rising, reach, -reach)
    return score
