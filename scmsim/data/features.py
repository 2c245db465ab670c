"""Choose two arms and the features of a trial, and say why any other column is left out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmsim.data.leaks import leak, refuse_leaks, unevenness
from scmsim.data.reading import covariate_of
from scmsim.data.trial import Arms, Trial
from scmsim.errors import ScmsimError, listing
from scmsim.io.columns import Column, key_of

FEWEST_IN_AN_ARM = 40
_MOST_LABELS = 50
_MOSTLY_EMPTY = 0.8
_NAMES_A_PATIENT = re.compile(
    r"(.*[ _.-])?(u?subj|p|pt|pat|patient|subject|record|case)?[ _.-]?(id|idnum|no|nr)([ _.-].*)?"
    r"|rownames|index|unnamed.*|patient|subject|name|mrn"
)


class Screening(NamedTuple):
    """What became of the other columns, and which features differ between the arms."""

    identifiers: pd.DataFrame
    left_out: dict[str, str]
    uneven: list[str]


def with_features(
    trial: Trial, named: Sequence[str] | None, exclude: Sequence[str]
) -> tuple[Trial, Screening]:
    """Its covariates become the `named` columns, or else all that can serve."""
    origin, sheet = trial.origin, trial.origin.sheet
    sheet.require_distinct([origin.treatment, origin.outcome, *(named or ()), *exclude])
    refuse_leaks(sheet, origin.treatment, origin.outcome, named or (), "features")
    roles = set(map(sheet.position, (origin.treatment, origin.outcome)))
    excluded, wanted = (set(map(sheet.position, names)) for names in (exclude, named or ()))
    assigned, observed = sheet.column(origin.treatment), sheet.column(origin.outcome)
    features, identifiers, left_out, uneven = {}, {}, {}, []
    for place, name in enumerate(sheet.names):
        if place in roles:
            continue
        whole = sheet.column(name or f"column {place + 1}", place)
        column, reason = whole.only(origin.kept), None
        if place not in wanted and (not name or _is_identifier(whole)) and not whole.missing.all():
            identifiers[whole.name] = sheet.frame.iloc[:, place].to_numpy()[origin.kept]
            reason = "it identifies patients" if name else "it has no name"
        elif place in excluded or (named is not None and place not in wanted):
            reason = "as asked"
        elif place not in wanted:
            reason = _unfit(column) or leak(whole, assigned, observed)
        if reason:
            left_out[whole.name] = reason
            continue
        sheet.position(name)  # Two columns of one name are an error.
        features[name] = covariate_of(column)
        if unevenness(column, trial.arm) < 0.05 / len(sheet.names):
            uneven.append(name)
    if not features:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in left_out.items())
        raise ScmsimError(
            f"No column of {sheet.name} can serve as a feature ({reasons or 'none'})."
        )
    identified = pd.DataFrame(identifiers, range(len(trial)))
    return replace(trial, covariates=features), Screening(identified, left_out, uneven)


def two_arms(trial: Trial, arms: Sequence[Any] | None) -> Trial:
    """The patients of `arms=(treated, control)`. In the result the control is arm 0."""
    origin, known, counts = trial.origin, Arms.of(trial.arms), np.bincount(trial.arm)
    codes: list[Any] = [1, 0] * (len(counts) == 2)
    if arms is not None:
        codes = [] if isinstance(arms, str) else [known.find(key_of(arm)) for arm in arms]
    if len(codes) != 2 or None in codes or codes[0] == codes[1]:
        raise ScmsimError(
            f"{origin.treatment!r} has the arms {listing(known.values)}. Name two of them with "
            "arms=(treated, control), or --arms TREATED,CONTROL."
        )
    for code in codes:
        if counts[code] < FEWEST_IN_AN_ARM:
            raise ScmsimError(
                f"An audit needs {FEWEST_IN_AN_ARM} patients in each arm, and "
                f"{known.values[code]!r} has {counts[code]}."
            )
    ours, kept = np.isin(trial.arm, codes), origin.kept.copy()
    kept[origin.kept] = ours
    if not np.ptp(trial.outcomes.values[ours]):
        raise ScmsimError(f"{origin.outcome!r} is the same for every patient of these two arms.")
    return replace(
        trial,
        arms=[trial.arms[code] for code in reversed(codes)],
        arm=(trial.arm[ours] == codes[0]).astype(np.int64),
        outcomes=replace(trial.outcomes, values=trial.outcomes.values[ours]),
        left_out=trial.left_out | ({} if ours.all() else {"in another arm": int((~ours).sum())}),
        _origin=replace(origin, kept=kept),
    )


def _is_identifier(column: Column) -> bool:
    """By its name, or because it is text or whole numbers in a run that never repeat."""
    known = column.codes[~column.missing]
    if _NAMES_A_PATIENT.fullmatch(column.name.casefold()) and 2 * len(column.distinct) > len(known):
        return True
    if len(column.distinct) < max(len(known), _MOST_LABELS):
        return False
    if not column.is_numeric:
        return True
    numbers = pd.to_numeric(pd.Series(column.distinct[known]), errors="coerce")
    in_a_run = numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 10 * len(known)
    return bool((numbers % 1 == 0).all() and in_a_run)


def _unfit(column: Column) -> str | None:
    if column.missing.mean() > _MOSTLY_EMPTY:
        return f"it is {column.missing.mean():.0%} empty"
    if not column.is_numeric and len(column.labels.keys) > _MOST_LABELS:
        return f"it has {len(column.labels.keys):,} different labels, as free text or dates do"
    if len(column.distinct) + column.missing.any() < 2:
        return "it is the same for all"
    return None
