"""Censored times as pseudo-observations, which any analysis can average like plain outcomes.

A row's pseudo-observation is the Kaplan-Meier estimate plus that row's influence on it (Andersen
and Perme 2010). Without censoring it is the row's own outcome.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from scmsim.data.trial import FollowUp, Trial
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

_FEWEST_FOR_OWN_CURVE = 20


class SurvivalCurve(NamedTuple):
    """At each distinct time, in shares of the total weight. `place` gives each row's time."""

    times: Array
    at_risk: Array
    hazard: Array
    survival: Array
    place: Array


def kaplan_meier(time: Array, event: Array, weight: Array) -> SurvivalCurve:
    times, place = np.unique(time, return_inverse=True)
    at_risk = np.bincount(place, weight)[::-1].cumsum()[::-1]
    hazard = np.bincount(place, weight * event) / at_risk
    return SurvivalCurve(times, at_risk / at_risk[0], hazard, np.cumprod(1 - hazard), place)


def with_follow_up(trial: Trial) -> Trial:
    outcomes, request = trial.outcomes, trial.origin.request
    if not outcomes.binary:
        raise ScmsimError(
            f"With time=, the outcome marks the event, but {request.outcome!r} holds amounts. Name "
            "the column of events as the outcome, and the event's value with event= (--event)."
        )
    column = trial.origin.column(str(request.time))
    time, event = column.numbers(), outcomes.recorded == 1
    if (time < 0).any():
        raise column.complaint(time < 0, "is below 0. Correct it, or name it with missing=")
    rows = pd.DataFrame({"arm": trial.arm, "time": time, "event": event})
    at, notes = request.at, trial.notes
    if at is None:
        at = float(rows.groupby("arm")["time"].quantile(0.9, interpolation="lower").min())
        reason = "the last time with a tenth of each arm still at risk"
        notes += (
            f"Risks are those by {column.name} = {at:g}, {reason}. Choose it with at= (--at).",
        )
    for arm, reach in _reach(rows, ["arm"]).items():
        if reach < at:
            raise ScmsimError(
                f"Nobody in the arm {trial.arms[arm]!r} was followed beyond {column.name} = "
                f"{reach:g}, so its risk by {at:g} is unknown. Lower at= (--at)."
            )
    curves = ["arm"]
    if trial.design.stratum is not None:  # Sites that opened late have shorter follow-up.
        rows["stratum"], both = trial.design.stratum, ["arm", "stratum"]
        enough = rows.groupby(both).size().min() >= _FEWEST_FOR_OWN_CURVE
        curves = both if enough and _reach(rows, both).min() >= at else curves
    free, restricted, weight = np.empty(len(rows)), np.empty(len(rows)), 1 / trial.chance
    for own in rows.groupby(curves).indices.values():
        free[own], restricted[own] = _pseudo_observations(time[own], event[own], weight[own], at)
    worth = "good" if outcomes.event_is_good else "bad"
    notes += (f"Censoring is taken to be unrelated to risk within each {' and '.join(curves)}.",)
    notes += ("It is assumed that no competing event can prevent this one.",)
    timed = replace(
        outcomes,
        values=1 - free if outcomes.event_is_good else free,
        binary=False,
        meaning=f"{outcomes.event} by {column.name} = {at:g} is the {worth} outcome",
        follow_up=FollowUp(time, event, float(at), restricted),
    )
    return replace(trial, outcomes=timed, notes=notes)


def _reach(rows: pd.DataFrame, by: list[str]) -> pd.Series:
    """How far each curve is known: for ever if it ends in events alone, since it is then 0."""
    last = rows.groupby(by)["time"].transform("max")
    ends = rows[rows["time"] == last]
    return ends.assign(time=ends["time"].where(~ends["event"], np.inf)).groupby(by)["time"].min()


def _pseudo_observations(time: Array, event: Array, weight: Array, at: float) -> list[Array]:
    """Of being free of the event at `at`, and of the time spent so."""
    curve = kaplan_meier(time, event & (time <= at), weight)
    widths = np.diff(np.append(curve.times, at).clip(max=at))
    area_after = (curve.survival * widths)[::-1].cumsum()[::-1]
    left = curve.at_risk * (1 - curve.hazard)
    steepness = np.divide(1, left, out=np.zeros(len(left)), where=left > 1e-12)
    found = []
    for estimate, lost in (
        (curve.survival[-1], curve.survival[-1] * steepness),
        (min(curve.times[0], at) + area_after[0], area_after * steepness),
    ):
        expected = np.cumsum(lost * curve.hazard)[curve.place]
        found.append(estimate + expected - (event & (time <= at)) * lost[curve.place])
    return found
