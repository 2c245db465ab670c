"""Choose the features of a trial, and say why any other column is left out."""

from dataclasses import replace

from scmsim.data.covariates import covariate_of, is_identifier
from scmsim.data.leaks import GIVES_ARM_AWAY, LEAK, RESTATES, Leaks
from scmsim.data.names import names_personal_data
from scmsim.data.trial import Trial
from scmsim.tables.columns import Column

_MOST_LABELS = 50
_MOSTLY_EMPTY = 0.8


def with_features(trial: Trial) -> tuple[Trial, dict[str, str]]:
    """Its covariates become the columns that the user vouches for. The rest get a reason each."""
    origin, sheet, request = trial.origin, trial.origin.sheet, trial.origin.request
    sheet.require_distinct([origin.treatment, origin.outcome, *request.features, *request.exclude])
    leaks = Leaks(trial)
    leaks.refuse(request.features, "features")
    roles, excluded, wanted, of_design, adjusted = (
        set(map(sheet.position, names))
        for names in (
            (origin.treatment, origin.outcome),
            request.exclude,
            request.features,
            request.design_columns,
            (*request.strata, *request.confounders),
        )
    )
    features, left_out = {}, {}
    for place, name in enumerate(sheet.names):
        if place in roles:
            continue
        whole = sheet.column(name or f"column {place + 1}", place)
        if place in wanted:
            reason = None
        elif place in of_design:
            reason = "it belongs to the design"
        elif place in excluded or "features" in request.stated:
            reason = "as asked"
        elif not request.vouches_for_the_rest:
            reason = "it is not named as recorded before treatment"
        elif not name:
            reason = "it has no name"
        elif place in adjusted:
            reason = _unfit(whole.only(origin.kept))
        elif is_identifier(whole) or names_personal_data(name):
            reason = "it identifies patients"
        elif trial.design.is_observational:
            reason = "it is not among the confounders"
        else:
            reason = _unfit(whole.only(origin.kept)) or _leak(whole.only(origin.kept), leaks)
        if reason:
            left_out[whole.name] = reason
            continue
        sheet.position(name)  # Two columns of one name are an error.
        features[name] = covariate_of(whole.only(origin.kept))
    return replace(trial, covariates=features), left_out


def _leak(column: Column, leaks: Leaks) -> str | None:
    if leaks.unevenness(column) < LEAK:
        return GIVES_ARM_AWAY if leaks.gives_arm_away(column) else "it differs between the arms"
    return (
        RESTATES if leaks.nearly_copies_outcome(column) or leaks.restates_outcome(column) else None
    )


def _unfit(column: Column) -> str | None:
    if column.uncalculated:
        return "it has a formula without a stored value"
    if column.missing.mean() > _MOSTLY_EMPTY:
        return f"it is {column.missing.mean():.0%} empty"
    if not column.is_numeric and len(column.labels.keys) > _MOST_LABELS:
        return f"it has {len(column.labels.keys):,} different labels, as free text or dates do"
    if len(column.distinct) + column.missing.any() < 2:
        return "it is the same for all"
    return None
