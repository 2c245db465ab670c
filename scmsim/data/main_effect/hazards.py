"""The hazard ratio of one arm against the reference, and the log-rank test."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import Z, p_value_of, student
from scmsim.data.survival import follow_up_rows, weighted_for_censoring
from scmsim.data.trial import Trial
from scmsim.model.domain import Array


class HazardRatio(NamedTuple):
    """The p-value is that of `log_rank`, a χ² on one degree of freedom, unless that is NaN."""

    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan
    log_rank: float = np.nan


class _Rows(NamedTuple):
    """`time` is a rank, and `entry` lies half way between two, so that no convention matters."""

    time: Array
    entry: Array
    event: Array
    treated: Array
    stratum: Array


def hazard_ratio(trial: Trial, arm: int) -> HazardRatio:
    follow_up, design, is_lost = (
        trial.outcomes.follow_up,
        trial.design,
        trial.origin.request.lost_by,
    )
    assert follow_up
    if is_lost:
        pieces = weighted_for_censoring(trial)
    else:
        pieces = follow_up_rows(trial, follow_up).assign(row=range(len(trial)), weight=1.0)
    pieces = pieces[pieces["arm"].isin((0, arm)) & (pieces["entry"] < pieces["time"])]
    rows, weight, event = (pieces[name].to_numpy() for name in ("row", "weight", "event"))
    stratum = np.zeros(len(trial), np.int64) if design.is_observational else trial.strata
    times, rank = np.unique(pieces["time"], return_inverse=True)
    entry = np.searchsorted(times, pieces["entry"], "right") + 0.5
    given = _Rows(rank + 1, entry, event, trial.arm[rows] == arm, stratum[rows])
    if is_weighted := design.is_known or design.is_observational:
        weight = weight * (trial.allocation[trial.arm] / trial.chance)[rows]
    # An arm without events has no finite ratio, which the results then show as unknown.
    with warnings.catch_warnings(action="ignore"):
        robust = _robust(given, weight, trial.unit[rows])
        is_plain = not (is_weighted or is_lost) and design.cluster is None
        return _plain(given, robust) if is_plain else robust


def _plain(rows: _Rows, breslow: HazardRatio) -> HazardRatio:
    """statsmodels' Newton steps are undamped, so they start from the ratio under Breslow's ties."""
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.duration.survfunc import survdiff

    given = {"strata": rows.stratum, "entry": rows.entry if np.ptp(rows.entry) else None}
    try:
        statistic, p_value = survdiff(rows.time, rows.event, rows.treated, **given)
    except np.linalg.LinAlgError:
        return HazardRatio()
    if np.isnan(breslow.estimate):
        return HazardRatio(p_value=p_value, log_rank=statistic)
    model = PHReg(rows.time, 1.0 * rows.treated[:, None], rows.event, ties="efron", **given)
    fit = model.fit(start_params=np.log([breslow.estimate]))
    if not abs(model.score(fit.params)[0] * fit.bse[0]) < 1e-4:
        fit = model.fit(start_params=np.log([breslow.estimate]), method="bfgs")
    estimate, low, high = np.exp(fit.params[0] + np.array([0, -Z, Z]) * fit.bse[0])
    return HazardRatio(estimate, low, high, p_value, statistic)


def _robust(rows: _Rows, weight: Array, unit: Array) -> HazardRatio:
    """Cox's model with Breslow's ties and Lin and Wei's errors. statsmodels takes no weights."""
    time, entry, event, treated, stratum = rows
    offset = stratum * (len(time) + 1)
    keys, place = np.unique(offset + time, return_inverse=True)
    first = np.searchsorted(keys, offset + entry)

    def at_risk(weights: Array) -> Array:
        entered, left = np.bincount(first, weights, len(keys)), np.bincount(place, weights)
        total = entered.cumsum() - left.cumsum() + left
        return np.where(total > 1e-9, total, 0)

    def while_at_risk(values: Array) -> Array:
        sums = np.append(0, values.cumsum())
        return np.asarray(sums[place + 1] - sums[first])

    controls, others = at_risk(weight * ~treated), at_risk(weight * treated)
    events, observed = np.bincount(place, weight * event), (weight * event)[treated].sum()

    def share(log_ratio: float) -> Array:
        return np.asarray(others / (others + controls * np.exp(-log_ratio)))

    def score(log_ratio: float) -> float:
        return float(observed - events @ share(log_ratio))

    if not score(-15) > 1e-9 > -1e-9 > score(15):
        return HazardRatio()
    log_ratio = scipy.optimize.brentq(score, -15, 15)
    mean, hazard = share(log_ratio), events / (controls + others * np.exp(log_ratio))
    risk, total = np.exp(log_ratio * treated), while_at_risk(hazard)
    residual = event * (treated - mean[place])
    residual -= risk * (treated * total - while_at_risk(hazard * mean))
    # As for a mean, a cluster's leverage is its share of its arm, here of the expected events.
    expected, cell = weight * risk * total, joint_codes([unit, treated])
    shares = np.bincount(cell, expected / np.bincount(treated, expected)[1 * treated])
    sums = np.bincount(unit, weight * residual / np.sqrt(1 - shares[cell].clip(max=0.9)))
    stderr = np.sqrt(sums @ sums) / (events @ (mean * (1 - mean)))
    freedom = max((shares @ shares) ** 2 / (shares**4).sum() - 2, 1)
    if unit.max() + 1 < len(unit):
        freedom = max(4 / (shares @ shares) - 2, 1)
    estimate, low, high = np.exp(log_ratio + np.array([0, -1, 1]) * student(freedom) * stderr)
    return HazardRatio(estimate, low, high, float(p_value_of(log_ratio, stderr, freedom)))
