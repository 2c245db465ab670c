"""Each arm's mean in any groups of rows, by doubly robust scores with cluster-robust errors.

A row's score for an arm is its predicted outcome there, plus its residual over its chance if it
got that arm. Variances add up whole clusters, with Bell and McCaffrey's correction for leverage and
Satterthwaite's degrees of freedom. In a simple trial that is Welch's interval.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import (
    Interval,
    Sums,
    difference_interval,
    mean_interval,
    rate_interval,
    student,
    sums_by,
    wilson,
)
from scmsim.data.outcome_models import CellMeans, CrossFitted, OutcomeModel, Regressions
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

_FEW_EVENTS = 5


class GroupEffects(NamedTuple):
    """Each is [group, arm]. Differences are from the first arm."""

    n: Array
    mean: Array
    low: Array
    high: Array
    difference: Array
    difference_low: Array
    difference_high: Array

    def gain(self, arm: int = 1, group: int = 0) -> Interval:
        return Interval(*(float(part[group, arm]) for part in self[4:]))


class Means(NamedTuple):
    """[group, arm], but `influence` and `share` have a row for each cluster in each `group`."""

    mean: Array
    freedom: Array
    influence: Array
    share: Array
    group: Array
    #: With clusters, each mean's variance were its rows independent and alike.
    working: Array | None = None

    def total(self, values: Array) -> Array:
        return np.column_stack([np.bincount(self.group, c, len(self.mean)) for c in values.T])

    def variance(self, influence: Array) -> Array:
        return self.total(influence**2)

    def against_first(self, slope: Array) -> tuple[Array, Array]:
        """The standard error and degrees of freedom of f(mean) - f(first mean), given f's slope."""
        influence = self.influence * slope[self.group]
        own, variance = self.variance(influence), self.variance(influence - influence[:, :1])
        own = own if self.working is None else self.working
        parts = own**2 / self.freedom
        welch = (own + own[:, :1]) ** 2 / (parts + parts[:, :1])
        paired = self.variance(self.share * self.share[:, :1]) > 0
        least = np.minimum(self.freedom, self.freedom[:, :1])
        return np.sqrt(variance), np.where(paired | np.isnan(welch), least, welch)


class Scores:
    def __init__(
        self,
        trial: Trial,
        values: Array,
        *,
        is_outcome: bool = True,
        predicted: Array | None = None,
    ) -> None:
        """`values` are the outcomes, either way up, unless they are said not to be.

        Cross-fitted [row, arm] predictions of them may replace the design's own outcome model.
        """
        self.trial, self.values, self._predicted = trial, values, predicted
        self._binary = is_outcome and trial.outcomes.binary
        self._is_rate = is_outcome and trial.outcomes.is_rate
        self._size = trial.share_of_patient
        self.weight = self._size / trial.chance
        if trial.design.stabilising is not None:
            self.weight *= trial.design.stabilising

    def by(self, group: Array | None = None, count: int = 1) -> GroupEffects:
        """For all rows, or for those whose `group` is 0 or more."""
        trial, arms = self.trial, len(self.trial.arms)
        codes = np.zeros(len(trial), np.int64) if group is None else group.astype(np.int64)
        sums = sums_by((codes + 1) * arms + trial.arm, self.values, (count + 1) * arms)
        sums = Sums(*(part[arms:].reshape(count, arms) for part in sums))
        with np.errstate(divide="ignore", invalid="ignore"):
            if trial.design.is_simple and not trial.outcomes.follow_up and self._predicted is None:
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
        arm, weight = self.trial.arm, self.weight
        weighted = np.bincount(arm, weight * self.values) / np.bincount(arm, weight)
        return weighted, np.average(self.model.predicted, axis=0, weights=self._size)

    def means(self, group: Array | None = None, count: int = 1) -> Means:
        trial, arms = self.trial, len(self.trial.arms)
        predicted, leverage, unit = self.model.predicted, self.model.leverage, self.model.unit
        if group is not None:
            (predicted, leverage), unit = self.model.for_subgroups(), trial.unit
        rows = slice(None) if group is None else group >= 0
        codes = np.zeros(len(trial), np.int64) if group is None else group[rows].astype(np.int64)
        arm, weight, size = trial.arm[rows], self.weight[rows], self._size[rows]
        residual, predicted = self.residuals(predicted)[rows], predicted[rows]
        cell = codes * arms + arm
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
            if trial.design.cluster is not trial.design.patient:
                working = by_cluster(weight**2 / size) / totals[owner] ** 2
                clusters = _bell_mccaffrey(means, working) / (1 - means.variance(share))
                means = means._replace(working=means.total(working))
        freedom = np.where(spent < 1 - 1e-9, (clusters * (1 - spent)).clip(1), np.nan)
        return means._replace(freedom=freedom)

    def has_few_events(self, means: Means) -> Array:
        """[group, arm]: whether its difference from the first arm is too skewed for Student's."""
        events = np.minimum(means.mean, 1 - means.mean) * (means.freedom + 1)
        is_few = np.minimum(events, events[:, :1]) < _FEW_EVENTS
        is_unclustered = self.trial.design.cluster is None and self._binary
        return np.asarray((is_few & is_unclustered) | (self.trial.design.stabilising is not None))

    def _intervals(self, means: Means) -> tuple[Array, tuple[Array, Array], tuple[Array, Array]]:
        mean, stderr = means.mean, np.sqrt(means.variance(means.influence))
        error, freedom = means.against_first(np.ones_like(mean))
        reach, gap_reach = student(means.freedom) * stderr, student(freedom) * error
        ends = mean - reach, mean + reach
        if self._is_rate:
            # A rate's interval is that of the number of patients that would give this error.
            mean = mean.clip(0, 1)
            is_flat = (stderr < 1e-12) | (mean % 1 == 0)
            effective = mean * (1 - mean) * (student(np.inf) / reach) ** 2
            effective = np.where(is_flat, means.freedom + 1, effective)
            if self.trial.design.stabilising is not None:
                effective = np.minimum(effective, 1 / means.variance(means.share))
            ends, gap = rate_interval(mean, effective), mean - mean[:, :1]
            is_few = is_flat | is_flat[:, :1] | self.has_few_events(means)
            low, high = np.where(
                is_few, _newcombe(mean, effective), (gap - gap_reach, gap + gap_reach)
            )
            return mean, ends, (low, high)
        gap = mean - mean[:, :1]
        return mean, ends, (gap - gap_reach, gap + gap_reach)

    @cached_property
    def model(self) -> OutcomeModel:
        design = self.trial.design
        if self._predicted is not None:
            return CrossFitted(self.trial, self._predicted)
        if design.terms is not None and not design.has_cells:
            return Regressions(self.trial, design.terms.to_numpy(), self.values, self._binary)
        return CellMeans(self.trial, self.values, self.weight, self._size)

    def residuals(self, predicted: Array) -> Array:
        return np.asarray(self.values - predicted[np.arange(len(predicted)), self.trial.arm])

    def of_choices(self, rows: Array, arms: Array) -> Array:
        """These rows' scores for the arms that a policy gives them."""
        predicted, trial = self.model.predicted[rows, arms], self.trial
        correction = (self.values[rows] - predicted) / trial.chance[rows]
        return np.asarray(predicted + np.where(arms == trial.arm[rows], correction, 0))


def _newcombe(rate: Array, count: Array) -> tuple[Array, Array]:
    """Intervals for the differences from the first arm, which allow for the rates' skew."""
    low, high = wilson(rate, count)
    below, above, gap = rate - low, high - rate, rate - rate[:, :1]
    return gap - np.hypot(below, above[:, :1]), gap + np.hypot(above, below[:, :1])


def _bell_mccaffrey(means: Means, working: Array) -> Array:
    """Each mean's degrees of freedom, if its clusters' errors have these `working` variances."""
    share, total = means.share, means.total(working)[means.group]
    scale, rest = 1 / (1 - share), share * total / 2 - working
    own = scale * (working + 2 * share * rest)
    across = means.total(scale * share**2) * means.total(scale * rest**2)
    across += means.total(scale * share * rest) ** 2 - 2 * means.variance(scale * share * rest)
    return np.asarray(means.total(own) ** 2 / (means.variance(own) + 2 * across))
