"""The trial's own estimate of the effect in many windows of the features, in about linear time."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from scmsim.data.intervals import student
from scmsim.model.domain import Array


class Estimates(NamedTuple):
    """For each window. `error` is infinite if it lacks two patients in each arm."""

    effect: Array
    error: Array
    low: Array
    share: Array


class Windows:
    """Differences of the arms' weighted mean residuals, from running totals over ranks."""

    def __init__(self, treated: Array, residual: Array, weight: Array, unit: Array) -> None:
        arms = np.column_stack([treated == 0, treated == 1])
        square = weight**2
        moments = [weight, weight * residual, square, square * residual, square * residual**2]
        moments.append(np.ones(len(weight)))
        self._moments = np.column_stack(moments)[:, :, None] * arms[:, None]
        totals = self._moments.sum(axis=0)
        arm = treated.astype(int)
        influence = weight * (residual - (totals[1] / totals[0])[arm]) / totals[0][arm]
        self._spread = np.bincount(arm, influence**2) * totals[0] ** 2 / totals[2]
        by_cluster = np.bincount(unit, influence * (2 * treated - 1))
        plain = influence @ influence
        self._design_effect = max(by_cluster @ by_cluster / plain, 1) if plain else 1
        #: The effect in all of these patients, and its standard error.
        self.effect = float(np.diff(totals[1] / totals[0])[0])
        self.error = float(np.sqrt(plain * self._design_effect))

    def within(
        self, bins: Sequence[Array], starts: Sequence[Array], ends: Sequence[Array]
    ) -> Estimates:
        """Each argument has an array for each column. A window stops short of its `ends`."""
        table = np.zeros((*(each.max() + 2 for each in bins), *self._moments.shape[1:]))
        np.add.at(table, tuple(each + 1 for each in bins), self._moments)
        for axis in range(len(bins)):
            table = table.cumsum(axis)
        sums = np.zeros((len(starts[0]), *self._moments.shape[1:]))
        for corner in product((0, 1), repeat=len(bins)):
            places = tuple((ends, starts)[at][axis] for axis, at in enumerate(corner))
            sums += (-1) ** sum(corner) * table[places]
        return self._estimates(sums)

    def _estimates(self, sums: Array) -> Estimates:
        weight, total, square, cross, squares, count = sums.transpose(1, 0, 2)
        is_known = (count > 1.5).all(axis=1)
        weight, square = (np.where(count > 1.5, each, 1) for each in (weight, square))
        mean, n = total / weight, weight**2 / square
        own = (squares - 2 * mean * cross + mean**2 * square).clip(0) / weight**2
        # Few rows may show no spread by luck, as with rare events, so the trial's is a floor.
        variance = np.maximum(own, self._spread / n).sum(axis=1) * self._design_effect
        effect = np.where(is_known, mean[:, 1] - mean[:, 0], 0)
        error = np.where(is_known, np.sqrt(variance), np.inf)
        # Student's quantile is slow, and whole degrees of freedom repeat.
        freedom = (n.sum(axis=1) / self._design_effect - 2).clip(1, 500).astype(int)
        reach = student(np.arange(501))[freedom] * error
        return Estimates(effect, error, effect - reach, count.sum(axis=1) / len(self._moments))


def bins_of(column: Array, most: int) -> Array:
    """Ranks, with ties as one, and grouped into quantiles if there are too many."""
    _, ranks, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(counts) <= most:
        return ranks
    middles = counts.cumsum() - counts / 2
    return np.unique(middles * most // len(column), return_inverse=True)[1][ranks]
