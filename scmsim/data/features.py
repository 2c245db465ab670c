"""Choose the features of a trial, and say why any other column is left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from scmsim.data.covariates import covariate_of, is_identifier
from scmsim.data.leaks import GIVES_ARM_AWAY, LEAK, RESTATES, Leaks
from scmsim.data.trial import Trial
from scmsim.tables.columns import Column

_MOST_LABELS = 50
_MOSTLY_EMPTY = 0.8


class Screening(NamedTuple):
    """What became of the other columns."""

    identifiers: pd.DataFrame
    left_out: dict[str, str]


def with_features(trial: Trial, named: Sequence[str] | None) -> tuple[Trial, Screening]:
    """Its covariates become the `named` columns, or else all that can serve."""
    origin, sheet, request = trial.origin, trial.origin.sheet, trial.origin.request
    sheet.require_distinct([origin.treatment, origin.outcome, *(named or ()), *request.exclude])
    leaks = Leaks(trial)
    leaks.refuse(named or (), "features")
    roles, excluded, wanted, patients, of_design, adjusted = (
        set(map(sheet.position, names))
        for names in (
            (origin.treatment, origin.outcome),
            request.exclude,
            named or (),
            request.patient,
            request.design_columns,
            (*request.strata, *request.confounders),
        )
    )
    features, identifiers, left_out = {}, {}, {}
    for place, name in enumerate(sheet.names):
        if place in roles:
            continue
        whole = sheet.column(name or f"column {place + 1}", place)
        column, reason = whole.only(origin.kept), None
        identifies = place in patients or (
            place not in adjusted and (not name or is_identifier(whole))
        )
        if place in wanted:
            reason = None
        elif identifies and not whole.missing.all():
            identifiers[whole.name] = sheet.frame.iloc[:, place].to_numpy()[origin.kept]
            reason = "it identifies patients" if name else "it has no name"
        elif place in of_design:
            reason = "it belongs to the design"
        elif place in excluded or named is not None:
            reason = "as asked"
        elif trial.design.is_observational and place not in adjusted:
            reason = "it is not among the confounders"
        else:
            reason = _unfit(column) or (None if place in adjusted else _leak(column, leaks))
        if reason:
            left_out[whole.name] = reason
            continue
        sheet.position(name)  # Two columns of one name are an error.
        features[name] = covariate_of(column)
    identified = pd.DataFrame(identifiers, range(len(trial)))
    return replace(trial, covariates=features), Screening(identified, left_out)


def _leak(column: Column, leaks: Leaks) -> str | None:
    if leaks.unevenness(column) < LEAK:
        return GIVES_ARM_AWAY if leaks.gives_arm_away(column) else "it differs between the arms"
    return (
        RESTATES if leaks.nearly_copies_outcome(column) or leaks.restates_outcome(column) else None
    )


def _unfit(column: Column) -> str | None:
    if column.missing.mean() > _MOSTLY_EMPTY:
        return f"it is {column.missing.mean():.0%} empty"
    if not column.is_numeric and len(column.labels.keys) > _MOST_LABELS:
        return f"it has {len(column.labels.keys):,} different labels, as free text or dates do"
    if len(column.distinct) + column.missing.any() < 2:
        return "it is the same for all"
    return None
