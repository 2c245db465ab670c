"""Importance sampling that reaches rare states and far tails, which plain draws would miss.

Each noise is drawn as usual, or now and then from its rare parts. No weight exceeds e.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import scipy

from scmsim.engine.nodes import Draw, Gaussian, Node, Noise, ancestors, uniform_of
from scmsim.errors import ScmsimError
from scmsim.model.domain import REAL, Array

_FARTHEST = 1e-15
_DEPTH = math.log(0.5 / _FARTHEST)
_RARE, _MOST_RARE_STATES = 1e-3, 16
#: Standard scores: the last that a uniform can stand for, and the last whose density is a float.
LAST_SCORE, _LAST_NORMAL_SCORE = 7.94, 38.0
#: The most of an answer that may lie at the end of the tails, or past it.
MOST_IN_FAR_TAILS = 0.005


class OutOfReachError(ScmsimError):
    """Weighted draws cannot meet the evidence, though exact ones might."""


class Stretching:
    def __init__(self, outputs: Sequence[Node], stop: Sequence[Node] = ()) -> None:
        nodes, found = ancestors(outputs, set(stop)), defaultdict[Node, list[Array]](list)
        for node in nodes:
            if isinstance(node.operation, Draw):
                low, high = (ends.ravel() for ends in node.operation.intervals)
                rare = (high - low > _FARTHEST) & (high - low < _RARE)
                found[node.parents[0]].append(np.column_stack([low, high - low])[rare])
        #: For each noise, rows of (start, width): the intervals that give its rarest states.
        self._rare: dict[Node, Array] = {}
        for noise in (node for node in nodes if isinstance(node.operation, Noise)):
            rows = np.unique(np.vstack([np.empty((0, 2)), *found[noise]]), axis=0)
            self._rare[noise] = rows[rows[:, 1].argsort()[:_MOST_RARE_STATES]]

    @property
    def noise(self) -> list[Node]:
        return list(self._rare)

    def drawn(self, generator: np.random.Generator, count: int) -> tuple[dict[Node, Array], Array]:
        return self.stretched(generator.random((len(self._rare), count)))

    def stretched(self, uniforms: Array) -> tuple[dict[Node, Array], Array]:
        """From [noise, unit] uniforms: each noise's column, and the log of each unit's weight."""
        share, columns = 1 / (len(self._rare) + 2), {}
        for uniform, (noise, intervals) in zip(uniforms, self._rare.items(), strict=True):
            columns[noise] = ((uniform - share) / (1 - share)).clip(2.0**-53, 1 - 2.0**-53)
            moved = np.flatnonzero(uniform < share)
            columns[noise][moved] = _rare_draws(uniform[moved] / share, intervals)
        return columns, np.zeros(uniforms.shape[1]) + self.log_weights(columns)

    def log_weights(self, columns: dict[Node, Array]) -> Any:
        share = 1 / (len(self._rare) + 2)
        densities = (_rare_density(columns[noise], rare) for noise, rare in self._rare.items())
        return -sum(np.log(1 - share + share * density) for density in densities)


def are_farthest(noise: dict[Node, Array], decades: int = 1) -> Array:
    """The units with some noise in the last orders of magnitude that are reached."""
    tails = np.min([np.minimum(u, 1 - u) for u in noise.values()], axis=0)
    return np.asarray(tails < 10**decades * _FARTHEST)


def far_draws(
    outputs: Sequence[Node],
    observed: Collection[Node],
    score: float,
    generator: np.random.Generator,
    count: int,
) -> tuple[dict[Node, Array], Array]:
    """Units with one noise past a standard score, and their log weights; none if none can be.

    They measure what lies there, for a check. A normal's noise goes on where its uniform cannot.
    """
    nodes = ancestors(outputs)
    normals = {node.parents[0]: node for node in nodes if isinstance(node.operation, Gaussian)}
    pinned = {uniform_of(node.noise) for node in observed if node.noise and node.domain == REAL}
    free = [node for node in nodes if isinstance(node.operation, Noise) and node not in pinned]
    free = [node for node in free if node in normals or score < LAST_SCORE]
    if not free:
        return {}, np.full(count, -np.inf)
    depths = np.log([(_LAST_NORMAL_SCORE if n in normals else LAST_SCORE) / score for n in free])
    moved, scores = (
        generator.integers(len(free), size=count),
        generator.normal(size=(len(free), count)),
    )
    size = score * np.exp(depths[moved] * generator.random(count))
    scores[moved, np.arange(count)] = size * generator.choice([-1, 1], count)
    uniforms = scipy.special.ndtr(scores).clip(1e-300, 1 - 2.0**-53)
    noise = dict(zip(free, uniforms, strict=True))
    noise |= {normals[n]: column for n, column in zip(free, scores, strict=True) if n in normals}
    log_density = -(size**2 + np.log(2 * np.pi)) / 2
    return noise, log_density + np.log(2 * len(free) * size * depths[moved])


def evidence_too_far(what: str) -> OutOfReachError:
    return OutOfReachError(
        f"{what} rests on tails beyond a chance of 1e-15, which no draw reaches. Check its units "
        "and the model's. If they are right, the model all but rules it out: widen the spreads of "
        "its causes. Only a linear Gaussian model, given exact values, is solved at any distance."
    )


def log_sum(logs: Array) -> float:
    top = logs.max(initial=-np.inf)
    return float(top + np.log(np.exp(logs - top).sum()) if np.isfinite(top) else top)


def _rare_draws(uniform: Array, intervals: Array) -> Array:
    """Half fall in the rare states, if any. In the tails, every order of magnitude is as likely."""
    quarter, within = np.divmod(uniform * (4 if len(intervals) else 2), 1)
    tail = 0.5 * np.exp(-_DEPTH * within)
    draws = np.where(quarter == 0, tail, 1 - tail)
    if not len(intervals):
        return draws
    place, within = np.divmod(2 * uniform % 1 * len(intervals), 1)
    start, width = intervals[place.astype(int)].T
    inside = np.minimum(start + width * within, np.nextafter(start + width, 0))
    return np.where(quarter < 2, draws, inside.clip(2.0**-53))


def _rare_density(column: Array, intervals: Array) -> Array:
    tail = np.minimum(column, 1 - column)
    density: Array = (tail > _FARTHEST / 2) / (2 * _DEPTH * tail.clip(_FARTHEST))
    if not len(intervals):
        return density
    inside = sum(((column >= low) & (column < low + width)) / width for low, width in intervals)
    return (density + inside / len(intervals)) / 2
