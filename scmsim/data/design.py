"""Read a trial's strata, clusters and chances of treatment from the columns that hold them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scmsim.data.covariates import covariate_of, is_measurement, joint_codes, merged_truths
from scmsim.data.encoding import adjusting_basis, terms_of
from scmsim.data.further_terms import further_terms
from scmsim.data.regression import fitted_chances
from scmsim.data.stabilising import by_own_arm
from scmsim.data.trial import Covariate, Design, Trial, shares_of
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

#: A measurement with more values than this is no stratum.
MOST_NUMERIC_STRATA = 20


def with_design(trial: Trial, arms_in_all: int) -> Trial:
    """`arms_in_all` counts the table's arms, of which the trial may hold only some."""
    request = trial.origin.request
    measured = [name for name in request.strata if _is_continuous(trial.origin.column(name))]
    if measured:
        note = f"{listing(measured)} is a measurement, and is taken as a confounder in strata=."
        trial = replace(trial, notes=(*trial.notes, note))
    if measured or request.confounders:
        trial = _observational(trial)
    elif request.strata or request.periods:
        trial = _without_strata_that_lack_an_arm(trial)
        trial = _with_chances(trial, replace(_grouped(trial), stratum=_strata(trial)))
    else:
        trial = replace(trial, design=_grouped(trial))
    if request.propensity is None:
        return trial
    design = replace(trial.design, chances=None, is_observational=False)
    return replace(trial, design=_with_known_chances(trial, design, every_arm=arms_in_all == 2))


def _observational(trial: Trial) -> Trial:
    found, least = _adjusted(trial), trial.origin.request.trim
    if least is None or found.design.chances is None:
        return found
    rows = found.design.chances.min(axis=1) >= least
    if not np.bincount(trial.arm[rows], minlength=len(trial.arms)).all():
        raise ScmsimError(
            f"No rows of some arm had a chance of {least:g} of every arm, so the arms cannot be "
            "compared. Check that no confounder was recorded after treatment."
        )
    return _adjusted(trial.only(rows, f"a chance of some arm below {least:g}"))


def _adjusted(trial: Trial) -> Trial:
    origin, request = trial.origin, trial.origin.request
    names = [*request.confounders, *request.strata]
    covariates = {name: covariate_of(origin.column(name)) for name in names}
    if request.periods:
        covariates["the period"] = Covariate(_periods(trial), True, range(1, request.periods + 1))
    design = replace(_grouped(trial), terms=_checked_terms(trial, covariates))
    if request.propensity is not None:
        return replace(trial, design=design)
    design = replace(design, stratum=_cells(trial, covariates), is_observational=True)
    if design.stratum is None and (more := further_terms(trial, covariates, design.terms)):
        note = (
            f"The models also hold {listing(more)}, on which the arm and the outcome both depend."
        )
        trial = replace(trial, notes=(*trial.notes, note))
        design = replace(design, terms=pd.concat([design.terms, *more.values()], axis=1))
    return _with_chances(trial, design)


def _with_chances(trial: Trial, design: Design) -> Trial:
    shares = shares_of(design.patient, len(trial))
    if design.stratum is not None:
        cells = _by_stratum_and_arm(trial, design.stratum, shares)
        chances = (cells / cells.sum(axis=1, keepdims=True))[design.stratum]
    else:
        chances = fitted_chances(np.asarray(design.terms), trial.arm, len(trial.arms), shares)
    own = chances[np.arange(len(trial)), trial.arm]
    return replace(trial, design=replace(design, chance=own, chances=chances))


def _is_continuous(column: Column) -> bool:
    """Whole numbers are codes, however many there are, as those of matched sets are."""
    if len(column.distinct) <= MOST_NUMERIC_STRATA or not is_measurement(column):
        return False
    return bool((column.numbers()[~column.missing] % 1 != 0).any())


def _strata(trial: Trial) -> Array:
    """An unknown value is a stratum of its own."""
    named = (merged_truths(trial.origin.column(name))[0] for name in trial.origin.request.strata)
    return joint_codes([_periods(trial), *named])


def _periods(trial: Trial) -> Array:
    kept = trial.origin.kept
    return np.flatnonzero(kept) * (trial.origin.request.periods or 1) // len(kept)


def _cells(trial: Trial, covariates: dict[str, Covariate]) -> Array | None:
    """Each combination of discrete confounders, if all have every arm. Then no model is needed."""
    codes = [pd.factorize(covariate.values)[0] for covariate in covariates.values()]
    for covariate, own in zip(covariates.values(), codes, strict=True):
        if not covariate.labelled and own.max() >= adjusting_basis(len(trial)).levels:
            return None
    cells = joint_codes(codes)
    return cells if _by_stratum_and_arm(trial, cells).min() >= 2 else None


def _by_stratum_and_arm(trial: Trial, stratum: Array, weights: Array | None = None) -> Array:
    arms = len(trial.arms)
    return np.bincount(stratum * arms + trial.arm, weights, (stratum.max() + 1) * arms).reshape(
        -1, arms
    )


def _without_strata_that_lack_an_arm(trial: Trial) -> Trial:
    stratum, names = _strata(trial), listing(trial.origin.request.strata or ["the period"])
    rows = _by_stratum_and_arm(trial, stratum).min(axis=1)[stratum] > 0
    if rows.mean() < 0.5:
        raise ScmsimError(
            f"{(~rows).mean():.0%} of the rows are in strata of {names} that lack an arm, and so "
            "allow no comparison. If whole groups were randomised, use cluster= (--cluster). "
            "If an arm was added later, compare two at a time with arms= (--arms). Otherwise name "
            "fewer strata, or use confounders= (--confounders)."
        )
    return trial.only(rows, "in a stratum that lacks an arm")


def _grouped(trial: Trial) -> Design:
    origin, request = trial.origin, trial.origin.request
    cluster = patient = None
    if request.cluster is not None:
        cluster = joint_codes([_complete(origin.column(request.cluster)).labels.codes])
    if request.patient:
        columns = [origin.column(name) for name in request.patient]
        codes = [c.labels.codes if len(columns) > 1 else _complete(c).labels.codes for c in columns]
        patient = joint_codes([*(origin.column(n).labels.codes for n in request.places), *codes])
        if request.time is not None and (again := pd.Series(patient).duplicated().to_numpy()).any():
            raise columns[0].complaint(
                again, "is there already. With time=, keep one row a patient, for one kind of event"
            )
        patient = None if patient.max() + 1 == len(trial) else patient
    cluster = patient if cluster is None else cluster
    for place, arm in enumerate(trial.arms):
        if cluster is not None and not np.ptp(cluster[trial.arm == place]):
            raise ScmsimError(
                f"All rows of the arm {arm!r} have one value of "
                f"{request.cluster or request.patient[0]!r}, so the arm's effect cannot be told "
                "from that group's. Each arm needs at least two."
            )
    return Design(cluster=cluster, patient=patient)


def _complete(column: Column) -> Column:
    if column.missing.any():
        raise column.complaint(column.missing, "is missing, and each row needs one. Fill it in")
    return column


def _checked_terms(trial: Trial, covariates: dict[str, Covariate]) -> pd.DataFrame:
    terms, smallest = terms_of(covariates, len(trial)), np.bincount(trial.arm).min()
    if 3 * terms.shape[1] > smallest:
        raise ScmsimError(
            f"{listing(covariates)} make {terms.shape[1]} terms, which need three times as many "
            f"rows in each arm, and the smallest arm has {smallest}. Name fewer confounders, or "
            "group their labels."
        )
    return terms


def _with_known_chances(trial: Trial, design: Design, every_arm: bool) -> Design:
    column = _complete(trial.origin.column(str(trial.origin.request.propensity)))
    chance = column.numbers()
    if (faulty := (chance <= 0) | (chance > 1)).any():
        raise column.complaint(
            faulty, "must be the chance of the arm that this row got: above 0, and at most 1"
        )
    if (place := trial.origin.request.chance_of) is not None:
        chance = np.where(trial.arm == place, chance, 1 - chance)
    design = replace(design, chance=chance, is_known=True)
    treated = np.where(trial.arm == 1, chance, 1 - chance)
    if every_arm:
        design = replace(design, chances=np.column_stack([1 - treated, treated]))
    design = replace(design, stabilising=by_own_arm(replace(trial, design=design)))
    if not every_arm or design.stabilising is not None:
        return design
    varies = all(np.ptp(treated[trial.arm == arm]) > 0.02 for arm in range(2))  # Beyond rounding.
    if design.terms is None and design.stratum is None and varies:
        # Whatever set the chance may also set the outcome, and to regress on it narrows intervals.
        terms = terms_of({"the chance": Covariate(treated.round(5), False)}, len(trial))
        return replace(
            design, terms=terms if 10 * terms.shape[1] < np.bincount(trial.arm).min() else None
        )
    return design
