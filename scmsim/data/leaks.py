"""Find columns that give away the arm or the outcome, and so were not known at randomisation."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import MOST_LEVELS, is_measurement, joint_codes, numbers_or_none
from scmsim.data.folds import as_if_randomised, one_row_each
from scmsim.data.names import names_a_place
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

#: Randomisation makes a p-value this small a one-in-a-million event for a baseline column.
LEAK = 1e-6
GIVES_ARM_AWAY = "it gives the arm away, which nothing known before randomisation would"
RESTATES = "it restates the outcome"
_BINS = 10


class Leaks:
    """Tests of a trial's columns, on its analysed rows, that allow for its design."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._rows, cluster = as_if_randomised(trial, 0), trial.design.cluster
        if cluster is not None and joint_codes([cluster, trial.arm]).max() == cluster.max():
            self._rows[self._rows] = one_row_each(cluster[self._rows], trial.arm[self._rows], 0)

    def unevenness(self, column: Column) -> float:
        """The p-value of the column's being alike in all arms."""
        return unevenness(column.only(self._rows), self._trial.arm[self._rows])

    def gives_arm_away(self, column: Column) -> bool:
        """Whether it all but tells one arm from the rest, as a dose does."""
        counts = _crossed(self._trial.arm, binned(column))
        others, sizes = counts.sum(axis=0) - counts, counts.sum(axis=1)
        mistakes = np.minimum(counts, others).sum(axis=1)
        is_told = mistakes <= 0.02 * np.minimum(sizes, sizes.sum() - sizes)
        return bool(is_told[sizes >= 10].any()) and self.unevenness(column) < LEAK

    def restates_outcome(self, column: Column) -> bool:
        return restates(column, self._outcome)

    def nearly_copies_outcome(self, column: Column) -> bool:
        """Closer than a baseline measurement comes, with the arms taken together or apart."""
        numbers, values = numbers_or_none(column), self._trial.outcomes.values
        if self._trial.outcomes.is_rate or numbers is None:
            return restates(column, self._outcome, 0.1)
        pairs = pd.DataFrame({"column": numbers, "outcome": values}).dropna().rank()
        return len(pairs) >= 20 and bool(abs(pairs.corr().iloc[0, 1]) >= 0.98)

    def refuse(self, names: Sequence[str], argument: str) -> None:
        """These columns are meant to have been known before randomisation."""
        origin = self._trial.origin
        origin.sheet.require_distinct([origin.treatment, origin.outcome, *names])
        for column in map(origin.column, names):
            if self.gives_arm_away(column):
                raise leak_error(column, GIVES_ARM_AWAY, argument)
            if self.restates_outcome(column):
                raise leak_error(column, RESTATES, argument)

    @cached_property
    def _outcome(self) -> Array:
        return binned(self._trial.origin.column(self._trial.origin.outcome))


def leak_error(column: Column, reason: str, argument: str) -> ScmsimError:
    return ScmsimError(f"{column.name!r}{reason.removeprefix('it')}. Leave it out of {argument}=.")


def unevenness(column: Column, arm: Array) -> float:
    """By χ² on its bins and, for a measurement, also by its mean rank, which sees a small shift."""
    p_value = association(arm, bins := binned(column))
    if has_many_groups(column):
        arms, known = np.unique(arm[arm >= 0])[1:], arm >= 0
        by_arm = [among_groups(column.labels.codes[known], arm[known] == each) for each in arms]
        p_value = min(2 * min([p_value, *(len(arms) * p for p in by_arm)]), 1)
    known = (arm >= 0) & (bins > 0)
    if not is_measurement(column) or len(column.distinct) < 3 or known.sum() < 20:
        return p_value
    ranks = pd.Series(bins[known] - bins[known].mean())
    sums, spread = ranks.groupby(arm[known]).agg(["sum", "size"]), ranks.var()
    if len(sums) < 2 or not spread:
        return p_value
    statistic = (sums["sum"] ** 2 / sums["size"]).sum() / spread
    return min(2 * min(p_value, float(scipy.special.chdtrc(len(sums) - 1, statistic))), 1)


def has_many_groups(column: Column) -> bool:
    """Such as sites, each too small for χ², which `binned` would merge by their names."""
    is_labelled = not column.is_numeric or names_a_place(column.name)
    return is_labelled and 2 * _BINS < len(column.distinct) <= len(column.codes) / 2


def among_groups(codes: Array, values: Array) -> float:
    """The p-value of a one-way analysis of variance."""
    groups, centred = joint_codes([codes]), values - values.mean()
    between = (np.bincount(groups, centred) ** 2 / np.bincount(groups)).sum()
    freedom, within = groups.max(), centred @ centred - between
    if freedom < 1 or within < 1e-9:
        return float(between < 1e-9)
    left = len(groups) - freedom - 1
    return float(scipy.special.fdtrc(freedom, left, between / freedom / (within / left)))


def association(first: Array, second: Array) -> float:
    """The p-value of χ² for two columns of codes. Rare codes, which mislead it, are left out."""
    known = (first >= 0) & (second >= 0)
    if not known.any():
        return 1.0
    counts = _crossed(first[known], second[known])
    counts = counts[counts.sum(axis=1) >= 10][:, counts.sum(axis=0) >= 10]
    if min(counts.shape) < 2 or not counts.sum(axis=0).all() or not counts.sum(axis=1).all():
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(scipy.special.chdtrc(df, ((counts - expected) ** 2 / expected).sum()))


def binned(column: Column) -> Array:
    """Codes of few values. Being missing is the code 0, since it can give the arm away too."""
    numbers = numbers_or_none(column) if is_measurement(column) else None
    if numbers is None:
        labels = column.labels
        if len(labels.keys) <= min(MOST_LEVELS, max(5 * _BINS, len(labels.codes) // 10)):
            return labels.codes + 1
        numbers = np.append(pd.Series(labels.keys).rank(), np.nan)[labels.codes]
    ranks: Array = pd.Series(numbers).rank().to_numpy() - 0.5
    return np.nan_to_num(ranks * _BINS // max(int((~column.missing).sum()), 1) + 1).astype(np.int64)  # type: ignore[no-any-return]


def restates(column: Column, outcome: Array, allowed: float = 0.02) -> bool:
    """Whether the column's value, or its being missing, all but settles the outcome's bin."""
    known = outcome > 0
    shown, result = binned(column)[known], outcome[known]
    if association(shown, result) >= LEAK:
        return False
    counts = _crossed(shown, result)
    unexplained = counts.sum() - counts.max(axis=1).sum()
    return bool(unexplained <= allowed * (counts.sum() - counts.sum(axis=0).max()))


def _crossed(first: Array, second: Array) -> Array:
    width = int(second.max()) + 1
    cells = first.astype(np.int64) * width + second
    return np.bincount(cells, minlength=(int(first.max()) + 1) * width).reshape(-1, width)
