"""Importance sampling that reaches rare states and far tails, which plain draws would miss.

Each noise is drawn as usual, or now and then from its rare parts. No weight exceeds e.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scmsim.engine.nodes import Draw, Node, Noise, ancestors
from scmsim.model.domain import Array

_FARTHEST = 1e-15
_DEPTH = math.log(0.5 / _FARTHEST)
_RARE, _MOST_RARE_STATES = 1e-3, 16


class Stretching:
    def __init__(self, outputs: Sequence[Node]) -> None:
        nodes, found = ancestors(outputs), defaultdict[Node, list[Array]](list)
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

    def drawn(self, generator: np.random.Generator, count: int) -> tuple[dict[Node, Array], Array]:
        """Each noise's column, and the log of each unit's weight."""
        share, columns, log_weight = 1 / (len(self._rare) + 2), {}, np.zeros(count)
        for noise, intervals in self._rare.items():
            column = generator.random(count).clip(2.0**-53)
            moved = np.flatnonzero(generator.random(count) < share)
            column[moved] = _rare_draws(column[moved], intervals, generator)
            log_weight -= np.log(1 - share + share * _rare_density(column, intervals))
            columns[noise] = column
        return columns, log_weight


def _rare_draws(uniform: Array, intervals: Array, generator: np.random.Generator) -> Array:
    """In the tails, every order of magnitude is as likely."""
    tail, count = 0.5 * np.exp(-_DEPTH * uniform), len(uniform)
    draws = np.where(generator.random(count) < 0.5, tail, 1 - tail)
    if not len(intervals):
        return draws
    start, width = intervals[generator.integers(len(intervals), size=count)].T
    inside = np.minimum(start + width * uniform, np.nextafter(start + width, 0))
    return np.where(generator.random(count) < 0.5, draws, inside)


def _rare_density(column: Array, intervals: Array) -> Array:
    density: Array = 1 / (2 * _DEPTH * np.minimum(column, 1 - column).clip(_FARTHEST))
    if not len(intervals):
        return density
    inside = sum(
        ((column >= start) & (column < start + width)) / width for start, width in intervals
    )
    return (density + inside / len(intervals)) / 2
