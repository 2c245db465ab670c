"""Each arm against the reference, on every measure that applies to the outcome."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.intervals import Interval, Z, p_value_of, student
from scmsim.data.main_effect.hazards import HazardRatio, hazard_ratio
from scmsim.data.reading import assigned_arms
from scmsim.data.scores import Means, Scores
from scmsim.data.trial import Trial
from scmsim.model.domain import Array

RATIOS = ("risk ratio", "odds ratio", "hazard ratio")
_FIGURES = ["estimate", "low", "high", "p_value"]


class MainEffect:
    """All but `gain` is of the outcome as it is recorded: the amount, or the risk of the event."""

    def __init__(self, trial: Trial) -> None:
        self.trial, outcomes = trial, trial.outcomes
        self.scores = Scores(trial, outcomes.recorded)

    @property
    def figures(self) -> Array:
        """[(estimate, low, high), figure]: the arms' means, and then their differences."""
        means, differences = np.array(self._overall[1:4]), np.array(self._overall[4:])
        return np.hstack([means[:, 0], differences[:, 0, 1:]])

    def gain(self, arm: int = 1) -> Interval:
        """It is positive where the arm does better than the reference."""
        sign = self.trial.outcomes.sign * (1 if self.trial.outcomes.event_is_good else -1)
        estimate, *ends = (sign * float(part[0, arm]) for part in self._overall[4:])
        return Interval(estimate, *sorted(ends))

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Patients are counted, however many rows they have."""
        trial, origin, follow_up = self.trial, self.trial.origin, self.trial.outcomes.follow_up
        request, sheet, assigned = origin.request, origin.sheet, assigned_arms(trial)
        who = [sheet.column(n).labels.codes for n in (*request.patient, *request.places)]
        patient = joint_codes(who) if request.patient else np.arange(len(sheet))
        known = (
            ~sheet.column(origin.outcome).missing
            & ~sheet.column(request.time or origin.outcome).missing
        )

        def count(rows: Any, of: Array = patient) -> list[int]:
            return [len(np.unique(of[rows & (assigned == arm)])) for arm in range(len(trial.arms))]

        table = pd.DataFrame(
            {"randomised": count(True), "analysed": count(origin.kept)},
            pd.Index(trial.arms, name="arm"),
        )
        table["missing"] = table["randomised"] - count(known)
        table["mean"], table["low"], table["high"] = (part[0] for part in self._overall[1:4])
        if trial.outcomes.is_rate:
            if follow_up or trial.outcomes.binary:
                events = follow_up.event if follow_up else trial.outcomes.recorded
                table["events"] = np.bincount(trial.arm, events).astype(int)
            table[["mean", "low", "high"]] = table[["mean", "low", "high"]].clip(0, 1)
        if follow_up and follow_up.competing.any():
            table["competing_events"] = np.bincount(trial.arm, follow_up.competing).astype(int)
        elif follow_up:
            table["restricted_mean"] = self._restricted.mean[0]
        if trial.design.patient is not None:
            table["rows"] = np.bincount(trial.arm)
        if request.cluster is not None:
            table["clusters"] = count(origin.kept, sheet.column(request.cluster).labels.codes)
        return table

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """By measure or, with more than two arms, by arm and measure."""
        parts = {arm: self._contrasts(place) for place, arm in enumerate(self.trial.arms) if place}
        return pd.concat(parts, names=["arm"]) if len(parts) > 1 else parts[self.trial.arms[1]]

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """[method, arm]: the difference from the reference, without and with each model."""
        trial = self.trial
        crude = np.bincount(trial.arm, trial.outcomes.recorded) / np.bincount(trial.arm)
        means = np.array([crude, *self.scores.by_one_model(), self._means.mean[0]])
        methods = ["crude", "inverse propensity", "standardisation", "doubly robust"]
        return pd.DataFrame(
            means[:, 1:] - means[:, :1], pd.Index(methods, name="method"), trial.arms[1:]
        )

    @cached_property
    def hazard_ratios(self) -> dict[int, HazardRatio]:
        arms = range(1, len(self.trial.arms)) if self.trial.outcomes.follow_up else ()
        return {arm: hazard_ratio(self.trial, arm) for arm in arms}

    @property
    def has_pooled_odds(self) -> bool:
        """Whether the odds ratio is Mantel and Haenszel's, and so is one within strata."""
        design = self.trial.design
        plain = design.cluster is None and not (design.is_known or design.is_observational)
        return self.trial.outcomes.binary and design.stratum is not None and plain

    @cached_property
    def _overall(self) -> Any:
        return self.scores.by()

    @cached_property
    def _means(self) -> Means:
        return self.scores.means()

    @cached_property
    def _restricted(self) -> Means:
        assert self.trial.outcomes.follow_up
        times = self.trial.outcomes.follow_up.restricted_time
        return Scores(self.trial, times, is_outcome=False).means()

    def _contrasts(self, arm: int) -> pd.DataFrame:
        trial, means = self.trial, self._means
        estimate, low, high = (part[0, arm] for part in self._overall[4:])
        p_value = _on_scale(means, arm, np.positive, np.ones_like)[3]
        is_flat = not means.variance(means.influence)[0, [0, arm]].min() > 1e-24
        if trial.outcomes.is_rate and (is_flat or self.scores.has_few_events(means)[0, arm]):
            # Few events show too little spread. The interval allows for that, and so must this.
            reach = estimate - low if estimate > 0 else high - estimate
            p_value = 2 * scipy.special.ndtr(-Z * abs(estimate) / reach)
        rows = {"difference": [estimate, low, high, p_value]}
        if trial.outcomes.is_rate:
            *logs, p_value = _on_scale(means, arm, np.log, np.reciprocal)
            rows["risk ratio"] = [*np.exp(logs), p_value]
        if trial.outcomes.is_rate and not trial.outcomes.follow_up:
            *logs, p_value = _on_scale(means, arm, scipy.special.logit, lambda p: 1 / (p - p * p))
            rows["odds ratio"] = [*np.exp(logs), p_value]
        if trial.outcomes.binary and (trial.design.is_simple or self.has_pooled_odds):
            with warnings.catch_warnings(action="ignore"):  # An arm may have no events.
                rows |= self._from_counts(arm, rows["difference"])
        if trial.outcomes.follow_up:
            rows["hazard ratio"] = list(self.hazard_ratios[arm][:4])
        if trial.outcomes.follow_up and not trial.outcomes.follow_up.competing.any():
            rows["restricted mean"] = _on_scale(self._restricted, arm, np.positive, np.ones_like)
        return pd.DataFrame.from_dict(rows, "index", float, _FIGURES).rename_axis("measure")

    def _from_counts(self, arm: int, difference: list[float]) -> dict[str, list[float]]:
        from statsmodels.stats.contingency_tables import StratifiedTable, Table2x2

        trial, rows = self.trial, np.isin(self.trial.arm, (0, arm))
        stratum = trial.strata
        cell = 4 * stratum + 2 * (trial.arm == 0) + (trial.outcomes.recorded == 0)
        counts = np.bincount(cell[rows], minlength=4 * stratum.max() + 4).reshape(-1, 2, 2)
        pooled = StratifiedTable(counts.transpose(1, 2, 0).astype(float))
        p_value = pooled.test_null_odds().pvalue
        if self.has_pooled_odds:
            return {
                "odds ratio": [pooled.oddsratio_pooled, *pooled.oddsratio_pooled_confint(), p_value]
            }
        p_value = Table2x2(counts[0], shift_zeros=False).test_nominal_association().pvalue
        table = Table2x2(counts[0] if counts.all() else counts[0] + 0.5)
        return {
            "difference": [*difference[:3], p_value],
            "risk ratio": [table.riskratio, *table.riskratio_confint(), p_value],
            "odds ratio": [table.oddsratio, *table.oddsratio_confint(), p_value],
        }


def _on_scale(
    means: Means, arm: int, scale: Callable[[Array], Array], slope: Callable[[Array], Array]
) -> list[float]:
    """A difference on that scale, its interval by the delta method, and a p-value."""
    with np.errstate(all="ignore"):
        stderr, freedom = (part[0, arm] for part in means.against_first(slope(means.mean)))
        estimate = scale(means.mean)[0, arm] - scale(means.mean)[0, 0]
    if not np.isfinite(estimate):
        return [np.nan] * 4
    reach = float(student(freedom) * stderr)
    p_value = float(p_value_of(estimate, stderr, freedom))
    return [estimate, estimate - reach, estimate + reach, p_value]
