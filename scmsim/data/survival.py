"""Censored times as pseudo-observations, which any analysis can average like plain outcomes.

A row's pseudo-observation is the estimated risk plus that row's influence on it (Andersen and Perme
2010). Without censoring it is the row's own outcome. The risk is Aalen and Johansen's cumulative
incidence, which without competing events is one less Kaplan and Meier's curve.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from scmsim.data.missing_outcomes import terms_of_losses
from scmsim.data.outcomes import among
from scmsim.data.regression import poisson_coefficients
from scmsim.data.trial import FollowUp, Trial
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array

_FEWEST_FOR_OWN_CURVE = 20
#: With late entry, a curve starts once so many patients of each arm have entered.
_FEWEST_TO_START = 10
_PIECES = 12
_MOST_RISK_GROUPS, _ROWS_A_RISK_GROUP = 12, 60


class SurvivalCurve(NamedTuple):
    """At each distinct time, in shares of the total weight. `hazard` is that of any event."""

    times: Array
    at_risk: Array
    hazard: Array
    own_hazard: Array
    survival: Array
    incidence: Array


def curve_of(rows: pd.DataFrame) -> SurvivalCurve:
    """From the columns of `follow_up_rows`."""
    time, entry, weight, event, ended = (
        rows[name].to_numpy() for name in ("time", "entry", "weight", "event", "ended")
    )
    times, place = np.unique(time, return_inverse=True)
    entered = np.bincount(np.searchsorted(times, entry, "right"), weight, len(times) + 1)[:-1]
    left = np.bincount(place, weight)
    at_risk = (entered.cumsum() - left.cumsum() + left).clip(1e-12)
    hazard, own = ((np.bincount(place, weight * e) / at_risk).clip(max=1) for e in (ended, event))
    survival = np.cumprod(1 - hazard)
    incidence = np.cumsum(np.append(1, survival[:-1]) * own)
    return SurvivalCurve(times, at_risk / weight.sum(), hazard, own, survival, incidence)


def follow_up_rows(trial: Trial, follow_up: FollowUp) -> pd.DataFrame:
    """A row that left before the curves start is never at risk."""
    counts = follow_up.entry < follow_up.time
    columns = {
        "arm": trial.arm,
        "time": follow_up.time,
        "entry": follow_up.entry,
        "group": follow_up.group,
    }
    columns |= {"event": follow_up.event & counts, "weight": 1 / trial.chance}
    return pd.DataFrame(columns | {"ended": (follow_up.event | follow_up.competing) & counts})


def martingale_residuals(rows: pd.DataFrame) -> Array:
    """Whether each row `ended`, less how often one who was at risk so long would have."""
    curve = curve_of(rows)
    expected = np.append(0, curve.hazard.cumsum())
    until, since = (np.searchsorted(curve.times, rows[name], "right") for name in ("time", "entry"))
    return np.asarray(rows["ended"] - expected[until] + expected[since])


def with_follow_up(trial: Trial) -> Trial:
    outcomes, request = trial.outcomes, trial.origin.request
    follow_up, notes = _read(trial)
    rows, at = follow_up_rows(trial, follow_up), follow_up.at
    for arm, reach in _reach(rows, ["arm"]).items():
        if reach < at:
            raise ScmsimError(
                f"Nobody in the arm {trial.arms[arm]!r} was followed beyond {request.time} = "
                f"{reach:g}, so its risk by {at:g} is unknown. Lower at= (--at)."
            )
    curves, within = ["arm"], "each arm"
    if request.lost_by:
        follow_up = replace(follow_up, group=_risk_groups(trial, rows, at))
        rows["group"] = follow_up.group
        curves, within = ["arm", "group"], f"each arm, given {listing(request.lost_by)}"
    elif trial.design.stratum is not None:  # Sites that opened late have shorter follow-up.
        rows["group"] = trial.design.stratum
        if _have_own_curves(rows, at):
            curves, within = ["arm", "group"], "each arm and stratum"
    risk, restricted = np.empty(len(rows)), np.empty(len(rows))
    for own in rows.groupby(curves).indices.values():
        risk[own], restricted[own] = _pseudo_observations(rows.iloc[own], at)
    notes.append(f"Censoring is taken to be unrelated to risk within {within}.")
    if follow_up.competing.any():
        notes.append(
            f"{follow_up.competing.sum():,} patients had a competing event. Risks are cumulative "
            "incidences, which more competing events also lower, and the hazard ratio is "
            "cause-specific."
        )
    else:
        notes.append("It is assumed that no competing event can prevent this one.")
    worth = "good" if outcomes.event_is_good else "bad"
    timed = replace(
        outcomes,
        values=risk if outcomes.event_is_good else 1 - risk,
        binary=False,
        meaning=f"{outcomes.event} by {request.time} = {at:g} is the {worth} outcome",
        follow_up=replace(follow_up, restricted_time=restricted),
    )
    return replace(trial, outcomes=timed, notes=(*trial.notes, *notes))


def weighted_for_censoring(trial: Trial) -> pd.DataFrame:
    """Follow-up in pieces, each over its risk group's chance of being uncensored so long.

    The pieces end where some group has nobody left. `row` is each one's place in the trial.
    """
    assert trial.outcomes.follow_up
    rows = follow_up_rows(trial, trial.outcomes.follow_up).assign(row=range(len(trial)))
    last = min(_reach(rows, ["arm", "group"]).min(), rows["time"].max())
    events = np.append(rows["time"][rows["event"] & (rows["time"] <= last)], last)
    ends = np.unique(np.quantile(events, np.linspace(0, 1, _PIECES + 1)[1:], method="higher"))
    starts = np.append(-1, ends[:-1])
    middles = [
        np.median(events[(a < events) & (events <= b)]) for a, b in zip(starts, ends, strict=True)
    ]

    def uncensored(some: pd.DataFrame) -> Array:
        curve = curve_of(some.assign(ended=~some["ended"] & (some["entry"] < some["time"])))
        return np.append(1, curve.survival)[np.searchsorted(curve.times, middles)].clip(1e-6)

    groups, overall = rows.groupby(["arm", "group"]), uncensored(rows)
    weights = np.array([overall / uncensored(own) for _, own in groups])
    entry, time = (rows[[name]].to_numpy() for name in ("entry", "time"))
    row, piece = np.nonzero(np.maximum(entry, starts) < np.minimum(time, ends))
    pieces = rows.iloc[row]
    return pieces.assign(
        entry=np.maximum(pieces["entry"], starts[piece]),
        time=np.minimum(pieces["time"], ends[piece]),
        event=pieces["event"] & (pieces["time"] <= ends[piece]),
        weight=weights[groups.ngroup().to_numpy()[row], piece],
    )


def require_full_follow_up(trial: Trial, what: str) -> None:
    """With late entry, pseudo-observations average to the risk only over a whole arm."""
    if trial.origin.request.entry is not None:
        raise ScmsimError(
            f"{what} cannot be used with entry=, which gives only whole arms' risks. Audit each "
            "group of patients as a table of its own."
        )


def _read(trial: Trial) -> tuple[FollowUp, list[str]]:
    origin, request, notes = trial.origin, trial.origin.request, list[str]()
    if not trial.outcomes.binary:
        raise ScmsimError(
            f"With time=, the outcome marks the event, but {request.outcome!r} holds amounts. Name "
            "the column of events as the outcome, and the event's value with event= (--event)."
        )
    column = origin.column(str(request.time))
    time, event = column.numbers(), trial.outcomes.recorded == 1
    if (time < 0).any():
        raise column.complaint(time < 0, "is below 0. Correct it, or name it with missing=")
    censored = ~event
    if request.censored is not None:
        censored = among(origin.column(request.outcome), request.censored)
        if (censored & event).any():
            raise ScmsimError("event= and censored= name the same value. Give it to one of them.")
    at = request.at
    if at is None:
        at = pd.Series(time).groupby(trial.arm).quantile(0.9, interpolation="lower").min()
        reason = "the last time with a tenth of each arm still followed"
        notes.append(
            f"Risks are those by {column.name} = {at:g}, {reason}. Choose it with at= (--at)."
        )
    entry = np.full(len(time), -1.0) if request.entry is None else _entry(trial, time, at, notes)
    return FollowUp(
        time, event, float(at), np.empty(0), entry, ~event & ~censored, np.zeros(len(time), int)
    ), notes


def _entry(trial: Trial, time: Array, at: float, notes: list[str]) -> Array:
    column = trial.origin.column(str(trial.origin.request.entry))
    entry = column.numbers()
    if (faulty := ~((entry >= 0) & (entry <= time))).any():
        raise column.complaint(faulty, "must be from 0 to the row's time. Correct it")
    # One who entered and left at the same recorded time was at risk then.
    entry = np.where(entry == 0, -1, np.minimum(entry, np.nextafter(time, -1)))
    by_arm = [np.sort(entry[trial.arm == arm]) for arm in range(len(trial.arms))]
    start = max(own[:_FEWEST_TO_START][-1] for own in by_arm)
    if start >= at:
        raise ScmsimError(f"Too few of some arm had entered by {at:g}. Raise at= (--at).")
    if start > 0:
        notes.append(
            f"Follow-up counts from {start:g}, when {_FEWEST_TO_START} patients of each arm had "
            "entered, so risks are among those who were still without an event then."
        )
    return np.asarray(np.minimum(np.maximum(entry, start), time))


def _reach(rows: pd.DataFrame, by: list[str]) -> pd.Series:
    """How far each curve is known: for ever if it ends in events alone, since it is then 0.

    With late entry it is known only until the first time at which nobody is left at risk.
    """
    last = rows.groupby(by)["time"].transform("max")
    ends = rows[rows["time"] == last]
    reach = ends.assign(time=ends["time"].where(~ends["ended"], np.inf)).groupby(by)["time"].min()
    if np.ptp(rows["entry"]):
        rows = rows[rows["entry"] < rows["time"]].sort_values("entry")
        so_far = rows.groupby(by)["time"].cummax().groupby([rows[key] for key in by]).shift()
        so_far = so_far.fillna(rows["entry"].min())
        gaps = rows.assign(time=so_far.where(so_far < rows["entry"], np.inf))
        reach = np.fmin(reach, gaps.groupby(by)["time"].min().reindex(reach.index))
    return reach


def _have_own_curves(rows: pd.DataFrame, at: float) -> bool:
    by = ["arm", "group"]
    is_large = rows.groupby(by).size().min() >= _FEWEST_FOR_OWN_CURVE
    return bool(is_large and _reach(rows, by).min() >= at)


def _risk_groups(trial: Trial, rows: pd.DataFrame, at: float) -> Array:
    """As many groups of like predicted hazard as can be followed to `at`."""
    names = trial.origin.request.lost_by
    terms = terms_of_losses(trial.origin)
    exposure = (rows["time"].clip(upper=at) - rows["entry"].clip(0)).clip(1e-6 * at).to_numpy()
    ended, rank = (rows["ended"] & (rows["time"] <= at)).to_numpy(), np.zeros(len(rows))
    for own in rows.groupby("arm").indices.values():
        if ended[own].any():
            slopes = poisson_coefficients(
                terms[own], ended[own] * at / exposure[own], exposure[own] / at
            )[1:]
            rank[own] = (pd.Series((terms[own] @ slopes).round(9)).rank() - 0.5) / len(own)
    most = np.clip(np.bincount(trial.arm).min() // _ROWS_A_RISK_GROUP, 2, _MOST_RISK_GROUPS)
    for count in range(most, (most - 1) // 2 + (most < 3), -1):
        groups = (rank * count).astype(int)
        if _have_own_curves(rows.assign(group=groups), at):
            return groups
    raise ScmsimError(
        f"By {listing(names)}, some kinds of patient are not followed as far as {at:g}, so their "
        "risk by then is unknown. Lower at= (--at)."
    )


def _pseudo_observations(rows: pd.DataFrame, at: float) -> tuple[Array, Array]:
    """Of having had the event by `at`, and of the time until then without any event."""
    in_time = rows["time"] <= at
    rows = rows.assign(event=rows["event"] & in_time, ended=rows["ended"] & in_time)
    curve = curve_of(rows)
    place = np.searchsorted(curve.times, rows["time"])
    first = np.searchsorted(curve.times, rows["entry"], "right")

    def influence(worth: Array, hazard: Array, events: pd.Series) -> Array:
        """Each row's events less those expected of it, where one at each time has that worth."""
        worth = np.where(curve.at_risk > 1e-11, worth / curve.at_risk, 0)
        expected = np.append(0, np.cumsum(worth * hazard))
        return np.asarray(events * worth[place] - expected[place + 1] + expected[first])

    spared = np.divide(
        1, 1 - curve.hazard, out=np.zeros(len(curve.times)), where=curve.hazard < 1 - 1e-12
    )
    risk = curve.incidence[-1] + influence(
        np.append(1, curve.survival[:-1]), curve.own_hazard, rows["event"]
    )
    risk -= influence((curve.incidence[-1] - curve.incidence) * spared, curve.hazard, rows["ended"])
    widths = np.diff(np.append(curve.times, at).clip(max=at))
    area_after = (curve.survival * widths)[::-1].cumsum()[::-1]
    restricted = min(curve.times[0], at) + area_after[0]
    return risk, restricted - influence(area_after * spared, curve.hazard, rows["ended"])
