"""Importance sampling that reaches rare states and far tails, which plain draws would miss.

Each noise is drawn as usual, or now and then from its rare parts. No weight exceeds e.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.engine.nodes import Draw, Node, Noise, ancestors
from scmsim.model.domain import Array

_FARTHEST = 1e-15
_DEPTH = math.log(0.5 / _FARTHEST)
_RARE, _MOST_RARE_STATES = 1e-3, 16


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


def are_farthest(noise: dict[Node, Array]) -> Array:
    """The units with some noise in the last order of magnitude that is reached."""
    return np.min([np.minimum(u, 1 - u) for u in noise.values()], axis=0) < 10 * _FARTHEST  # type: ignore[no-any-return]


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
