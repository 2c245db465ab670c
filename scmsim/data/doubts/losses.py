"""Signs that the patients whose outcomes are missing or censored are unlike the rest."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import MOST_LEVELS, is_identifier, numbers_or_none
from scmsim.data.doubts.sign import (
    FALSE_ALARM,
    Sign,
    Verdict,
    dependence,
    is_named_as_baseline,
    option,
    unexplained_columns,
)
from scmsim.data.leaks import binned, unevenness
from scmsim.data.reading import assigned_arms
from scmsim.data.regression import score_test
from scmsim.data.survival import follow_up_rows, martingale_residuals
from scmsim.data.trial import Arms, Trial
from scmsim.errors import listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

_FEWEST_LOST = 10
_RELATED = 0.01
_MOST_PAIRED = 8


def lost_by_columns(trial: Trial) -> Iterator[Sign]:
    """Only a column that the user vouches for is used. Of any other, it is asked."""
    request, assigned = trial.origin.request, assigned_arms(trial)
    if follow_up := trial.outcomes.follow_up:
        everyone, how = trial, "censored"
        lost, outcome = _time_residuals(trial, follow_up.at)
    else:
        everyone, how = replace(trial, _origin=replace(trial.origin, kept=assigned >= 0)), "missing"
        lost = 1.0 * trial.origin.sheet.column(request.outcome).missing[assigned >= 0]
        outcome = pd.Series(trial.outcomes.values).rank().to_numpy()
    if np.count_nonzero(lost > 0) < _FEWEST_LOST:
        return
    arm, adjusted = assigned[everyone.origin.kept], [*request.strata, *request.confounders]
    columns = [
        *map(everyone.origin.column, dict.fromkeys(adjusted)),
        *unexplained_columns(everyone),
    ]
    columns = [column for column in columns if _may_precede_treatment(everyone, column, arm)]
    tested = {column.name: dependence(column, lost, arm) for column in columns}
    related = [
        column
        for column in columns
        if tested[column.name] < _RELATED
        if dependence(trial.origin.column(column.name), outcome, trial.arm) < _RELATED
    ]
    if not any(tested[column.name] < FALSE_ALARM / len(columns) for column in related):
        related = []
    named = [c for c in columns if is_named_as_baseline(trial, c)][:_MOST_PAIRED]
    for pair in itertools.combinations(named, 2):
        analysed = [trial.origin.column(column.name) for column in pair]
        is_lost_by = _interaction(pair, lost, arm) < FALSE_ALARM / len(named) ** 2
        if is_lost_by and _interaction(analysed, outcome, trial.arm) < _RELATED:
            related += [c for c in pair if c.name not in [each.name for each in related]]
    if not related:
        return
    names = [column.name for column in related]
    vouched = [
        c.name for c in related if request.vouches_for_the_rest or is_named_as_baseline(trial, c)
    ]
    # Once features are named, the user has said which columns precede treatment.
    if vouched and (request.features or vouched == names):
        yield Sign(
            f"Outcomes are {how} by {listing(vouched)}, on which they also depend.",
            {f"as if they were {how} at random given that": {"lost_by": tuple(vouched)}},
            "",
            Verdict.TAKE_IF_IT_MATTERS,
        )
    elif not request.features:
        yield Sign(
            f"Outcomes are {how} by {listing(names, 5)}, on which they also depend.",
            {"allowing for that": {"lost_by": tuple(names)}},
            f"If that was recorded before treatment, pass {option('features', names)}. If after, "
            "pass "
            f"{option('exclude', [*request.exclude, *(n for n in names if n not in vouched)])}.",
            # In a sound trial, too, what is recorded during follow-up predicts censoring.
            shift=1.0 if follow_up else 0.5,
        )


def _interaction(pair: Sequence[Column], values: Array, arm: Array) -> float:
    """The p-value of the two columns' product, beyond what each does alone in each arm."""
    first, second = (binned(column).astype(float) for column in pair)
    product, residuals = np.zeros((len(arm), 1)), np.zeros((len(arm), arm.max() + 1))
    for place in np.unique(arm):
        rows = arm == place
        own = np.column_stack([np.ones(rows.sum()), first[rows], second[rows]])
        both = np.column_stack([first[rows] * second[rows], values[rows]])
        product[rows, 0], residuals[rows, place] = (
            both - own @ np.linalg.lstsq(own, both, rcond=None)[0]
        ).T
    return score_test(product.round(9), residuals)


def unseen_patients(trial: Trial) -> Iterator[Sign]:
    """Nothing shows whether the outcome depends on a column, if one kind of patient has none."""
    origin, assigned = trial.origin, assigned_arms(trial) >= 0
    lacking = origin.sheet.column(origin.outcome).missing[assigned]
    for name in origin.request.baseline if lacking.any() else ():
        column = origin.sheet.column(name).only(assigned)
        bins = binned(column)
        sizes, lost = np.bincount(bins), np.bincount(bins, lacking)
        is_unseen = (sizes >= max(_FEWEST_LOST, len(bins) / 20)) & (lost > 0.98 * sizes)
        is_unseen[0] = False  # One who never came has no baseline either.
        if is_unseen.any() and lacking.mean() < 0.9:
            example = column.distinct[column.codes[is_unseen[bins].argmax()]]
            yield Sign(
                f"Patients with {name!r} at or near {example} have no outcomes, so the table says "
                "nothing of them.",
                {},
                "Recover their outcomes, or remove their rows for the effect among the rest.",
                Verdict.ASK,
            )
            return


def _may_precede_treatment(trial: Trial, column: Column, arm: Array) -> bool:
    """Unless the user says otherwise, one that differs by arm or is often empty is a later one."""
    is_usable = len(column.distinct) <= MOST_LEVELS or numbers_or_none(column) is not None
    if not is_usable or is_identifier(column):
        return False
    if is_named_as_baseline(trial, column):
        return True
    return column.missing.mean() < 0.2 and unevenness(column, arm) > FALSE_ALARM


def _time_residuals(trial: Trial, at: float) -> tuple[Array, Array]:
    """Each row's martingale residuals within its arm until `at`: of censoring, and of any event."""
    assert trial.outcomes.follow_up
    rows, found = follow_up_rows(trial, trial.outcomes.follow_up), np.empty((2, len(trial)))
    is_followed = rows["entry"] < rows["time"]
    kinds = ~rows["ended"] & (rows["time"] < at) & is_followed, rows["ended"] & (rows["time"] <= at)
    for own in rows.groupby("arm").indices.values():
        for residuals, ends in zip(found, kinds, strict=True):
            residuals[own] = martingale_residuals(rows.assign(ended=ends).iloc[own])
    return found[0], found[1]


def uneven_dropout(trial: Trial) -> Iterator[Sign]:
    origin, assigned = trial.origin, assigned_arms(trial)
    if origin.request.dropout or (origin.request.lost_by and origin.request.time is None):
        return
    lacking = origin.sheet.column(origin.outcome).missing
    lacking = lacking | origin.sheet.column(origin.request.time or origin.outcome).missing
    rows, arms = assigned >= 0, len(trial.arms)
    counts = np.bincount(2 * assigned[rows] + lacking[rows], minlength=2 * arms).reshape(arms, 2)
    shares = counts[:, 1] / counts.sum(axis=1)
    most, least = shares.argmax(), shares.argmin()
    if shares[most] - shares[least] < 0.02:
        return
    if scipy.stats.fisher_exact(counts[[most, least]]).pvalue * arms * (arms - 1) / 2 < FALSE_ALARM:
        bounds = _lee_bounds(trial, most, least, 1 - (1 - shares[most]) / (1 - shares[least]))
        low, high = (trial.outcomes.scale.number(bound, signed=True) for bound in bounds)
        points = " points" if trial.outcomes.is_rate else ""
        yield Sign(
            f"The outcome is missing for {shares[most]:.0%} of the arm {trial.arms[most]!r}, and "
            f"{shares[least]:.0%} of {trial.arms[least]!r}, so the rest may not be comparable. If "
            f"the extra patients who are missing did worst, {trial.arms[most]!r} gains "
            f"{low}{points} over {trial.arms[least]!r}, and if they did best, {high}.",
            {},
            "If why they are missing has nothing to do with their outcomes, pass "
            f"{option('dropout', 'random')}. If baseline columns explain it, name those with "
            "features= (--features). Otherwise recover the outcomes.",
            Verdict.ASK,
        )


def _lee_bounds(trial: Trial, most: int, least: int, share: float) -> Array:
    """Lee (2009): in each stratum, the fuller arm loses that share of its best or its worst."""
    rows = pd.DataFrame(
        {"y": trial.outcomes.rewards, "w": 1 / trial.chance, "stratum": trial.strata}
    )
    fuller, other = rows[trial.arm == least], rows[trial.arm == most]
    means = []
    for ascending in (False, True):
        ordered = fuller.sort_values("y", ascending=ascending)
        weights = ordered.groupby("stratum")["w"]
        room = (1 - share) * weights.transform("sum") - weights.cumsum() + ordered["w"]
        means.append(np.average(ordered["y"], weights=room.clip(0, ordered["w"])))
    return np.asarray(np.average(other["y"], weights=other["w"]) - np.array(means))


def arm_without_outcomes(trial: Trial) -> Iterator[Sign]:
    labels, known = trial.origin.sheet.column(trial.origin.treatment).labels, Arms.of(trial.arms)
    pairs = zip(labels.keys, labels.spellings, strict=True)
    lost = [arm for key, arm in pairs if known.find(key) is None]
    if lost and trial.origin.request.arms is None:
        seen = f"No row of the arm {listing(lost)} has an outcome, so it is left out."
        yield Sign(seen, {}, "", Verdict.MENTION)
