"""Parse a trial from its table: the arms, the outcome, and the design."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.covariates import covariate_of, merged_truths
from scmsim.data.design import with_design
from scmsim.data.missing_outcomes import with_missing_outcomes
from scmsim.data.outcomes import outcomes_of
from scmsim.data.request import Request, several
from scmsim.data.survival import with_follow_up
from scmsim.data.trial import Arms, Origin, Trial
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, key_of
from scmsim.tables.sheet import Data, Sheet, read_table

MOST_ARMS = 100
MOST_COUNTED = 10**7
#: Unlike "tight control", or "therapy + usual care".
PLAIN_CONTROL = re.compile(
    r"(\w\W+|\d+_|matching |matched |active )?(control|none|obs(ervation)?|pbo|tau|soc|untreated|"
    r"no (treatment|therapy|drug|intervention)|wait(ing)?.?list|treatment as usual|"
    r"(usual|standard)( (of )?care)?)\W*(arm|group)?|.*(placebo|sham).*"
)
_NAMES_A_CONTROL = re.compile(r"(.*[^a-z])?(control|none|usual care|standard care)([^a-z].*)?")


def open_trial(data: Data, request: Request) -> Trial:
    wanted = [*request.columns, *request.baseline, *request.actors]
    return read_trial(read_table(data, wanted, request.decimal, request.encoding), request)


def read_trial(sheet: Sheet, request: Request) -> Trial:
    """Its first arm is the reference."""
    own = [request.treatment, request.outcome]
    roles = request.design_columns[len(request.patient) :], request.patient[:1]
    for names in (*roles, request.strata, request.confounders, request.exclude):
        sheet.require_distinct([*own, *names])
    sheet = _counted(sheet, request).with_missing(request.missing)
    kept, left_out = np.ones(len(sheet), bool), dict(sheet.left_out)
    for name in filter(None, [*own, request.time]):
        if (lacking := kept & sheet.column(name).missing).any():
            left_out[f"no value for {name!r}"], kept = int(lacking.sum()), kept & ~lacking
    if not kept.any():
        raise ScmsimError(f"No row of {sheet.name} has both {own[0]!r} and {own[1]!r}.")
    origin = Origin(sheet, request, kept)
    arms, arm = _arms_of(origin.column(request.treatment))
    notes = tuple(_rare_arms(arms, np.bincount(arm)))
    trial = Trial(arms, arm, outcomes_of(origin), left_out=left_out, notes=notes, _origin=origin)
    trial = _with_chosen_arms(trial)
    if request.lost_by and request.time is None:
        trial = with_missing_outcomes(trial, assigned_arms(trial))
    trial = with_design(trial, arms_in_all=len(arms))
    return trial if request.time is None else with_follow_up(trial)


def _counted(sheet: Sheet, request: Request) -> Sheet:
    """With a row for each patient that the weights count. A sheet that has those is left so."""
    if request.weights is None or sheet.is_repeated:
        return sheet
    column = sheet.column(request.weights)
    counts = column.numbers()
    if (faulty := ~(counts >= 0) | (counts % 1 != 0)).any():
        raise column.complaint(
            faulty,
            "is no count of patients. weights= takes whole numbers from 0. For a survey's weights, "
            "use a tool such as R's survey package",
        )
    if not 0 < counts.sum() <= MOST_COUNTED:
        raise ScmsimError(
            f"{column.name!r} counts {counts.sum():,.0f} patients. It must be 1 to "
            f"{MOST_COUNTED:,}."
        )
    return sheet.repeated(counts.astype(np.int64))


def assigned_arms(trial: Trial) -> Array:
    """For every row of the sheet, analysed or not, its place among the arms, or -1."""
    labels, known = trial.origin.sheet.column(trial.origin.treatment).labels, Arms.of(trial.arms)
    places = [known.find(key) for key in labels.keys]
    return np.array([-1 if place is None else place for place in (*places, None)])[labels.codes]


def with_covariates(trial: Trial, names: Sequence[str]) -> Trial:
    return replace(trial, covariates={n: covariate_of(trial.origin.column(n)) for n in names})


def patient_keys(column: Column) -> pd.Index:
    """The key of each row of a table that has a row a patient."""
    if column.missing.any():
        raise column.complaint(column.missing, "is missing, and each patient needs one. Fill it in")
    labels = column.labels
    if len(labels.keys) < len(labels.codes):
        repeated = pd.Series(labels.codes).duplicated().to_numpy()
        raise column.complaint(repeated, "is there already. Keep one row for each patient")
    return pd.Index(labels.keys, dtype=object)[labels.codes]


def _arms_of(column: Column) -> tuple[list[Any], Array]:
    """The arms in order, with a control first, and each row's place among them."""

    def rank(key: str) -> tuple[bool, bool, float, str]:
        number = re.match(r"-?\d+(\.\d+)?", key)
        is_plain, is_named = PLAIN_CONTROL.fullmatch(key), _NAMES_A_CONTROL.fullmatch(key)
        return not is_plain, not is_named, float(number[0] if number else "inf"), key

    if not 2 <= len(column.labels.keys) <= MOST_ARMS:
        raise ScmsimError(
            f"A trial has 2 to {MOST_ARMS} arms, but the treatment {column.name!r} holds "
            f"{listing(column.labels.spellings, 8)}. Name the column of "
            "assigned arms."
        )
    codes, keys, values = merged_truths(column)
    order = sorted(range(len(keys)), key=lambda place: rank(keys[place]))
    return [values[place] for place in order], np.argsort(order)[codes]


def _with_chosen_arms(trial: Trial) -> Trial:
    origin, known = trial.origin, Arms.of(trial.arms)
    request, labels = origin.request, origin.sheet.labels_of(origin.treatment)

    def place_of(arm: Any) -> Any:
        place = known.find(key_of(arm))
        return known.find(key_of(labels.get(key_of(arm), arm))) if place is None else place

    has = f"{origin.treatment!r} has the arms {listing(trial.arms)}."
    order = [*range(len(trial.arms))]
    if request.arms is not None:
        order = [place_of(arm) for arm in several(request.arms)][::-1]
        if len(order) != 2 or None in order or order[0] == order[1]:
            raise ScmsimError(
                f"{has} Name two of them with arms=(treated, control), or --arms TREATED,CONTROL."
            )
    if request.reference is not None:
        first = place_of(request.reference)
        if first not in (order if request.arms is None else order[:1]):
            raise ScmsimError(
                f"{has} reference= (--reference) must be one of them, and the control if arms= is "
                f"given too. It is {request.reference!r}."
            )
        order = [first, *(place for place in order if place != first)]
    trial = trial.only(np.isin(trial.arm, order), "in another arm")
    if request.arms is not None and request.time is None and not np.ptp(trial.outcomes.values):
        raise ScmsimError(f"{origin.outcome!r} is the same for every patient of these two arms.")
    places = np.zeros(len(trial.arms), np.int64)
    places[order] = range(len(order))
    return replace(trial, arms=[trial.arms[place] for place in order], arm=places[trial.arm])


def _rare_arms(arms: list[Any], counts: Array) -> list[str]:
    notes = []
    for arm, count in zip(arms, counts, strict=True):
        common = [str(other) for other, many in zip(arms, counts, strict=True) if many > 20 * count]
        if common:
            near = difflib.get_close_matches(str(arm), common, n=1, cutoff=0.75)
            hint = f"misspelling of {near[0]!r}" if near else "slip, or a code for 'unknown'"
            notes.append(f"The arm {arm!r} has only {count:,} of the patients. Is it a {hint}?")
    return notes
