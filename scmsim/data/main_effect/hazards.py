"""The hazard ratio of one arm against the reference, and the log-rank test."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import Z, student
from scmsim.data.trial import Trial
from scmsim.model.domain import Array


class HazardRatio(NamedTuple):
    """The p-value is that of `log_rank`, a χ² on one degree of freedom, unless that is NaN."""

    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan
    log_rank: float = np.nan


def hazard_ratio(trial: Trial, arm: int) -> HazardRatio:
    follow_up, design, rows = trial.outcomes.follow_up, trial.design, np.isin(trial.arm, (0, arm))
    assert follow_up
    stratum = np.zeros(len(trial), np.int64) if design.is_observational else trial.strata
    given = follow_up.time[rows], follow_up.event[rows], trial.arm[rows] == arm, stratum[rows]
    is_weighted = design.is_known or design.is_observational
    # An arm without events has no finite ratio, which the results then show as unknown.
    with warnings.catch_warnings(action="ignore"):
        if is_weighted or design.cluster is not None:
            weight = (
                trial.allocation[trial.arm] / trial.chance if is_weighted else np.ones(len(trial))
            )
            return _robust(*given, weight[rows], trial.unit[rows])
        return _plain(*given)


def _plain(time: Array, event: Array, treated: Array, stratum: Array) -> HazardRatio:
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.duration.survfunc import survdiff

    try:
        statistic, p_value = survdiff(time, event, treated, strata=stratum)
    except np.linalg.LinAlgError:
        return HazardRatio()
    if not (event[treated].any() and event[~treated].any()):
        return HazardRatio(p_value=p_value, log_rank=statistic)
    fit = PHReg(time, 1.0 * treated[:, None], event, strata=stratum, ties="efron").fit()
    estimate, low, high = np.exp(fit.params[0] + np.array([0, -Z, Z]) * fit.bse[0])
    if not high < 1e6 * low:  # One arm's events all precede the other's, so no ratio is finite.
        return HazardRatio(p_value=p_value, log_rank=statistic)
    return HazardRatio(estimate, low, high, p_value, statistic)


def _robust(
    time: Array, event: Array, treated: Array, stratum: Array, weight: Array, unit: Array
) -> HazardRatio:
    """Cox's model with Breslow's ties and Lin and Wei's errors. statsmodels takes no weights."""
    ranks = np.unique(time, return_inverse=True)[1]
    keys, place = np.unique(stratum * len(time) + ranks, return_inverse=True)

    def accumulated(values: Array, step: int = 1) -> Array:
        """Within each stratum, forwards or backwards in time."""
        sums = pd.Series(values[::step]).groupby(keys[::step] // len(time)).cumsum()
        return np.asarray(sums)[::step]

    controls, others = (
        accumulated(np.bincount(place, weight * s), -1) for s in (~treated, treated)
    )
    events, observed = np.bincount(place, weight * event), (weight * event)[treated].sum()

    def share(log_ratio: float) -> Array:
        return np.asarray(others / (others + controls * np.exp(-log_ratio)))

    def score(log_ratio: float) -> float:
        return float(observed - events @ share(log_ratio))

    if not score(-15) > 1e-9 > -1e-9 > score(15):
        return HazardRatio()
    log_ratio = scipy.optimize.brentq(score, -15, 15)
    mean, hazard = share(log_ratio), events / (controls + others * np.exp(log_ratio))
    risk, total = np.exp(log_ratio * treated), accumulated(hazard)[place]
    residual = event * (treated - mean[place]) - risk * (
        treated * total - accumulated(hazard * mean)[place]
    )
    # As for a mean, a cluster's leverage is its share of its arm, here of the expected events.
    expected, cell = weight * risk * total, joint_codes([unit, treated])
    shares = np.bincount(cell, expected / np.bincount(treated, expected)[1 * treated])
    sums = np.bincount(unit, weight * residual / np.sqrt(1 - shares[cell].clip(max=0.9)))
    stderr = np.sqrt(sums @ sums) / (events @ (mean * (1 - mean)))
    freedom = max((shares @ shares) ** 2 / (shares**4).sum() - 2, 1)
    estimate, low, high = np.exp(log_ratio + np.array([0, -1, 1]) * student(freedom) * stderr)
    return HazardRatio(
        estimate, low, high, 2 * scipy.special.stdtr(freedom, -abs(log_ratio) / stderr)
    )
