"""Each arm's mean in any groups of rows, by doubly robust scores with cluster-robust errors.

A row's score for an arm is its predicted outcome there, plus its residual over its chance if it
got that arm. Variances add up whole clusters, with Bell and McCaffrey's correction for leverage and
Satterthwaite's degrees of freedom. In a simple trial that is Welch's interval.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import Sums, difference_interval, mean_interval, student, sums_by, wilson
from scmsim.data.regression import fitted_outcomes
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

#: In a smaller cell of a stratum, the cell's mean says too much of any one row to serve a subgroup.
_FEWEST_FOR_SUBGROUPS = 20


class GroupEffects(NamedTuple):
    """Each is [group, arm]. Differences are from the first arm."""

    n: Array
    mean: Array
    low: Array
    high: Array
    difference: Array
    difference_low: Array
    difference_high: Array


class Means(NamedTuple):
    """[group, arm], but `influence` and `share` have a row for each cluster in each `group`."""

    mean: Array
    freedom: Array
    influence: Array
    share: Array
    group: Array

    def variance(self, influence: Array) -> Array:
        return np.column_stack([np.bincount(self.group, c**2, len(self.mean)) for c in influence.T])

    def against_first(self, slope: Array) -> tuple[Array, Array]:
        """The standard error and degrees of freedom of f(mean) - f(first mean), given f's slope."""
        influence = self.influence * slope[self.group]
        own, variance = self.variance(influence), self.variance(influence - influence[:, :1])
        parts = own**2 / self.freedom
        welch = (own + own[:, :1]) ** 2 / (parts + parts[:, :1])
        paired = self.variance(self.share * self.share[:, :1]) > 0
        least = np.minimum(self.freedom, self.freedom[:, :1])
        return np.sqrt(variance), np.where(paired | np.isnan(welch), least, welch)


class Scores:
    def __init__(self, trial: Trial, values: Array, *, is_outcome: bool = True) -> None:
        """`values` are the outcomes, either way up, unless they are said not to be."""
        self._trial, self._values = trial, values
        self._binary = is_outcome and trial.outcomes.binary
        self._is_rate = is_outcome and trial.outcomes.is_rate
        self._size = trial.share_of_patient
        self._weight = self._size / trial.chance
        if trial.design.stabilising is not None:
            self._weight *= trial.design.stabilising

    def by(self, group: Array | None = None, count: int = 1) -> GroupEffects:
        """For all rows, or for those whose `group` is 0 or more."""
        trial, arms = self._trial, len(self._trial.arms)
        codes = np.zeros(len(trial), np.int64) if group is None else group.astype(np.int64)
        sums = sums_by((codes + 1) * arms + trial.arm, self._values, (count + 1) * arms)
        sums = Sums(*(part[arms:].reshape(count, arms) for part in sums))
        with np.errstate(divide="ignore", invalid="ignore"):
            if trial.design.is_simple and not trial.outcomes.follow_up:
                first = Sums(*(part[:, :1] for part in sums))
                mean, ends = sums.mean, mean_interval(sums, self._binary)
                gaps = difference_interval(sums, first, self._binary)
            else:
                mean, ends, gaps = self._intervals(self.means(group, count))
        differences = np.array([mean - mean[:, :1], *gaps])
        differences[:, :, 0] = np.nan
        return GroupEffects(sums.n, mean, *ends, *differences)

    def by_one_model(self) -> tuple[Array, Array]:
        """Each arm's mean by weighting alone, and by the outcome model alone."""
        arm, weight = self._trial.arm, self._weight
        weighted = np.bincount(arm, weight * self._values) / np.bincount(arm, weight)
        return weighted, np.average(self._for_all[0], axis=0, weights=self._size)

    def means(self, group: Array | None = None, count: int = 1) -> Means:
        trial, arms = self._trial, len(self._trial.arms)
        predicted, leverage, unit = self._for_all if group is None else self._for_groups
        rows = slice(None) if group is None else group >= 0
        codes = np.zeros(len(trial), np.int64) if group is None else group[rows].astype(np.int64)
        arm, weight, size = trial.arm[rows], self._weight[rows], self._size[rows]
        predicted = predicted[rows]
        residual, cell = (
            self._values[rows] - predicted[np.arange(len(arm)), arm],
            codes * arms + arm,
        )
        cluster = joint_codes([codes, unit[rows]]) if len(codes) else codes
        owner = np.zeros(cluster.max(initial=-1) + 1, np.int64)
        owner[cluster] = codes

        def by_cell(values: Array) -> Array:
            return np.bincount(cell, values, count * arms).reshape(count, arms)

        def by_cluster(values: Array) -> Array:
            return np.bincount(cluster * arms + arm, values, len(owner) * arms).reshape(-1, arms)

        with np.errstate(divide="ignore", invalid="ignore"):
            totals, sizes = by_cell(weight), np.bincount(codes, size, count)
            shift, share = by_cell(weight * residual) / totals, by_cluster(weight) / totals[owner]
            leverage = np.maximum(leverage[rows], share[cluster, arm])
            scaled = np.where(
                leverage < 1 - 1e-9, (residual - shift.ravel()[cell]) / np.sqrt(1 - leverage), 0
            )
            influence = by_cluster(weight * scaled) / totals[owner]
            base, part = np.empty((count, arms)), np.bincount(cluster, size) / sizes[owner]
            for place, column in enumerate(predicted.T):
                base[:, place] = np.bincount(codes, size * column, count) / sizes
                spread = np.bincount(cluster, size * (column - base[codes, place])) / sizes[owner]
                influence[:, place] += spread / np.sqrt(1 - part)
            means = Means(base + shift, base, influence, share, owner)
            clusters = means.variance(share) ** 2 / means.variance(share**2)
            spent = (
                by_cell(weight * np.where(leverage < 1 - 1e-9, leverage, share[cluster, arm]))
                / totals
            )
        freedom = np.where(spent < 1 - 1e-9, (clusters * (1 - spent)).clip(1), np.nan)
        return means._replace(freedom=freedom)

    def _intervals(self, means: Means) -> tuple[Array, tuple[Array, Array], tuple[Array, Array]]:
        mean, stderr = means.mean, np.sqrt(means.variance(means.influence))
        error, freedom = means.against_first(np.ones_like(mean))
        reach, gap_reach = student(means.freedom) * stderr, student(freedom) * error
        ends = mean - reach, mean + reach
        if self._is_rate:
            # Wilson's interval, on the number of patients that would give this error.
            mean = mean.clip(0, 1)
            is_flat = (stderr < 1e-12) | (mean % 1 == 0)
            effective = mean * (1 - mean) * (student(np.inf) / reach) ** 2
            effective = np.where(is_flat, means.freedom + 1, effective)
            if self._trial.design.stabilising is not None:
                return mean, *_from_few_rows(
                    mean, np.minimum(effective, 1 / means.variance(means.share))
                )
            ends = wilson(mean, effective)
            unseen = np.where(is_flat, ends[1] - ends[0], 0)
            gap_reach = np.sqrt(gap_reach**2 + unseen**2 + unseen[:, :1] ** 2)
        gap = mean - mean[:, :1]
        return mean, ends, (gap - gap_reach, gap + gap_reach)

    @cached_property
    def _for_all(self) -> tuple[Array, Array, Array]:
        """[row, arm] predictions, each row's leverage, and its cluster."""
        trial, design, arms = self._trial, self._trial.design, len(self._trial.arms)
        if design.terms is not None:
            predicted, leverage = np.empty((len(trial), arms)), np.empty(len(trial))
            for arm in range(arms):
                rows = trial.arm == arm
                fit = fitted_outcomes(design.terms.to_numpy(), rows, self._values, self._binary)
                predicted[:, arm], leverage[rows] = fit
            return predicted, leverage.clip(max=0.9), trial.unit
        stratum = np.zeros(len(trial), np.int64) if design.stratum is None else design.stratum
        cell = stratum * arms + trial.arm
        totals, own = np.bincount(cell, self._weight), joint_codes([cell, trial.unit])
        table = (np.bincount(cell, self._weight * self._values) / totals).reshape(-1, arms)
        leverage = np.bincount(own, self._weight)[own] / totals[cell]
        # One cluster in a cell, as in matched pairs, shows no spread. Its stratum is then the unit.
        is_lone = np.bincount(stratum, leverage > 1 - 1e-9)[stratum] > 0
        unit = np.where(is_lone, len(trial) + stratum, trial.unit)
        # The spread between strata's estimated means already holds this much of the residuals'.
        own = joint_codes([stratum, trial.unit])
        size = np.bincount(own, self._size)[own]
        counted = size / np.bincount(stratum, self._size)[stratum] - size / self._size.sum()
        leverage = 1 - (1 - leverage) / (1 - counted)
        return table[stratum], np.where(is_lone, 1, leverage), unit

    @cached_property
    def _for_groups(self) -> tuple[Array, Array, Array]:
        (predicted, leverage, _), trial = self._for_all, self._trial
        if (stratum := trial.design.stratum) is None or trial.design.terms is not None:
            return predicted, leverage * (trial.design.terms is not None), trial.unit
        is_small = np.bincount(stratum, leverage > 1 / _FEWEST_FOR_SUBGROUPS)[stratum] > 0
        predicted = np.where(is_small[:, None], predicted.mean(axis=0), predicted)
        return predicted, leverage * ~is_small, trial.unit


def _from_few_rows(rate: Array, count: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Wilson's intervals, and Newcombe's for the differences, which allow for their skew."""
    low, high = wilson(rate, count)
    below, above, gap = rate - low, high - rate, rate - rate[:, :1]
    return (low, high), (gap - np.hypot(below, above[:, :1]), gap + np.hypot(above, below[:, :1]))


def p_value_of(estimate: Array, stderr: Array, freedom: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(2 * scipy.special.stdtr(freedom, -abs(estimate) / stderr))
