"""Signs that the outcome does not mean what the analysis takes it to mean."""

import re
from collections.abc import Iterator

import numpy as np
import scipy

from scmsim.data.covariates import is_identifier, numbers_or_none
from scmsim.data.doubts.sign import FALSE_ALARM, Sign, option, unexplained_columns
from scmsim.data.leaks import Leaks
from scmsim.data.names import names_a_harm
from scmsim.data.reading import assigned_arms
from scmsim.data.trial import Arms, Trial
from scmsim.errors import listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

_CODE = re.compile(r"-[1-9]|-?(9+|9+[78]|77+|88+|99+\.9+)")


def codes_for_missing(trial: Trial) -> Iterator[Sign]:
    request = trial.origin.request
    in_estimate = [request.outcome, *filter(None, [request.time]), *request.confounders]
    settled = set(map(trial.origin.sheet.position, request.missing))
    for name in dict.fromkeys([*in_estimate, *trial.covariates]):
        numbers = numbers_or_none(trial.origin.column(name))
        if numbers is None or trial.origin.sheet.position(name) in settled:
            continue
        if codes := _stray_codes(numbers[~np.isnan(numbers)]):
            reading = {"with those values missing": {"missing": {**request.missing, name: codes}}}
            yield Sign(
                f"{name!r} is {listing(codes)} in {np.isin(numbers, codes).sum():,} rows, apart "
                "from all its other values. That looks like a code for a missing value.",
                reading if name in in_estimate else {},
                f"If it is, pass missing={ ({name: codes})!r} (--missing "
                f"{name}={','.join(map(str, codes))}). If they are real, list no codes for it.",
            )


def uneven_dropout(trial: Trial) -> Iterator[Sign]:
    origin, assigned = trial.origin, assigned_arms(trial)
    lacking = (
        origin.sheet.column(origin.outcome).missing
        | origin.sheet.column(origin.request.time or origin.outcome).missing
    )
    rows, arms = assigned >= 0, len(trial.arms)
    counts = np.bincount(2 * assigned[rows] + lacking[rows], minlength=2 * arms).reshape(arms, 2)
    shares = counts[:, 1] / counts.sum(axis=1)
    most, least = shares.argmax(), shares.argmin()
    if shares[most] - shares[least] < 0.02:
        return
    if scipy.stats.fisher_exact(counts[[most, least]]).pvalue * arms * (arms - 1) / 2 < FALSE_ALARM:
        bounds = _trimmed(trial, most, least, 1 - (1 - shares[most]) / (1 - shares[least]))
        yield Sign(
            f"The outcome is missing for {shares[most]:.0%} of the arm {trial.arms[most]!r}, and "
            f"{shares[least]:.0%} of {trial.arms[least]!r}. The rest may not be comparable.",
            {},
            f"{bounds} No option settles this: recover the outcomes, or impute them and analyse "
            "each completed table.",
        )


def arm_without_outcomes(trial: Trial) -> Iterator[Sign]:
    labels, known = trial.origin.sheet.column(trial.origin.treatment).labels, Arms.of(trial.arms)
    lost = [
        arm
        for key, arm in zip(labels.keys, labels.spellings, strict=True)
        if known.find(key) is None
    ]
    if lost and trial.origin.request.arms is None:
        yield Sign(
            f"No row of the arm {listing(lost)} has an outcome, so it is left out.",
            {},
            "Recover its outcomes, or remove its rows.",
        )


def named_for_a_harm(trial: Trial) -> Iterator[Sign]:
    request, outcomes = trial.origin.request, trial.outcomes
    if names_a_harm(request.outcome) and request.good is request.time is request.event is None:
        good, other = (
            (outcomes.labels[-1], outcomes.labels[0]) if outcomes.binary else ("lower", "higher")
        )
        yield Sign(
            f"{request.outcome!r} sounds like a harm, but by default {outcomes.meaning}.",
            {"with it as a harm": {"good": good}},
            f"Pass {option('good', good)}, or {option('good', other)} to keep the default.",
        )


def copies_of_outcome(trial: Trial) -> Iterator[Sign]:
    """Among all the columns, as any of them might be a feature."""
    has_all = not trial.design.is_observational
    return _copies(trial, unexplained_columns(trial) if has_all else [])


def copies_among_covariates(trial: Trial) -> Iterator[Sign]:
    return _copies(trial, list(map(trial.origin.column, trial.covariates)))


def _copies(trial: Trial, others: list[Column]) -> Iterator[Sign]:
    request, leaks = trial.origin.request, Leaks(trial)
    roles = {"confounders": request.confounders, "strata": request.strata}
    adjusted = {name: trial.origin.column(name) for names in roles.values() for name in names}
    for name, column in ({column.name: column for column in others} | adjusted).items():
        is_copy = leaks.nearly_copies_outcome(column) or leaks.restates_outcome(column)
        if is_copy and not is_identifier(column):
            without = {role: tuple(n for n in names if n != name) for role, names in roles.items()}
            with_it = {"confounders": (*request.confounders, name)}
            yield Sign(
                f"{name!r} all but copies the outcome. If it was recorded after treatment, to "
                "adjust for it hides the effect.",
                {"without it": without} if name in adjusted else {"adjusted for it": with_it},
                f"If it was, name it only in {option('exclude', [name])}.",
            )


def _stray_codes(numbers: Array) -> list[float]:
    """Values such as 999 or -9 that lie beyond a gap, or in a heap, at either end."""
    values, counts = np.unique(numbers, return_counts=True)
    is_code = [bool(_CODE.fullmatch(f"{v:.15g}")) for v in (*values[:3], *values[-3:])]
    looks = dict(zip((*values[:3], *values[-3:]), is_code, strict=True))
    lower = next(
        (i for i, v in enumerate(values[:3]) if not (v < 0 and looks[v])), min(3, len(values))
    )
    upper = next(
        (i for i, v in enumerate(values[:-4:-1]) if not (v > 0 and looks[v])), min(3, len(values))
    )
    found: list[float] = []
    rest = values[lower : len(values) - upper]
    if len(rest) < 2:
        return found
    for own, heaps, reach in ((values, counts, lower), (values[::-1], counts[::-1], upper)):
        for size in range(reach, 0, -1):
            gap, heap, code = abs(own[size] - own[size - 1]), heaps[:size].sum(), own[size - 1]
            is_far = (
                gap > np.ptp(rest) / 2
                and gap > 1
                and (heap > 2 or abs(code) > 9 or gap > np.ptp(rest))
            )
            is_apart = gap > 3 * np.median(np.diff(rest)) or code < 0 <= own[size]
            if is_far or (is_apart and heap >= max(5, 3 * heaps[size : size + 3].max())):
                found += [int(v) if v % 1 == 0 else float(v) for v in own[:size]]
                break
    return found


def _trimmed(trial: Trial, most: int, least: int, share: float) -> str:
    """Lee's (2009) bounds: the fuller arm loses as many patients, its best or else its worst."""
    rewards, scale = trial.outcomes.rewards, trial.outcomes.scale
    fuller, mean = np.sort(rewards[trial.arm == least]), rewards[trial.arm == most].mean()
    kept = max(1, round(len(fuller) * (1 - share)))
    low, high = (scale.number(mean - part.mean(), True) for part in (fuller[-kept:], fuller[:kept]))
    return (
        f"If the extra patients who are missing did worst, {trial.arms[most]!r} gains {low}"
        f"{' points' if scale.percent else ''} over {trial.arms[least]!r}, and if they "
        f"did best, {high}."
    )
