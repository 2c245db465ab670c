"""Parse the arm, outcome and covariates of a randomised trial from its table."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.trial import Covariate, Origin, Outcomes, Trial
from scmsim.errors import ScmsimError, listing
from scmsim.io.columns import Column, key_of, truths
from scmsim.io.tables import Sheet
from scmsim.model.domain import Array

MOST_ARMS = 100
MOST_LEVELS = 200
_CONTROLS = r"(.*[^a-z])?(placebo|control|none|sham|usual care|standard care)([^a-z].*)?"
_DIRECTIONS = {"higher": 1.0, "high": 1.0, "lower": -1.0, "low": -1.0}


def read_trial(
    sheet: Sheet, treatment: str, outcome: str, good: Any, patient: str | None = None
) -> Trial:
    sheet.require_distinct([treatment, outcome, *([] if patient is None else [patient])])
    assigned, observed = sheet.column(treatment), sheet.column(outcome)
    kept = ~(assigned.missing | observed.missing)
    if not kept.any():
        raise ScmsimError(f"No row of {sheet.name} has both {treatment!r} and {outcome!r}.")
    lacking = {treatment: assigned.missing, outcome: observed.missing & ~assigned.missing}
    left_out = {f"no value for {n!r}": int(rows.sum()) for n, rows in lacking.items() if rows.any()}
    arms, arm = _arms_of(assigned.only(kept))
    outcomes = _outcomes_of(observed.only(kept), good)
    if patient is not None:
        patient_keys(sheet.column(patient))
    return Trial(
        arms,
        arm,
        outcomes,
        left_out=sheet.left_out | left_out,
        notes=tuple(_rare_arms(arms, np.bincount(arm))),
        _origin=Origin(sheet, treatment, outcome, patient, kept),
    )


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


def covariate_of(column: Column) -> Covariate:
    if column.is_numeric:
        return Covariate(column.numbers(), False)
    if len(column.labels.keys) > MOST_LEVELS:
        raise ScmsimError(
            f"The covariate {column.name!r} has {len(column.labels.keys):,} different labels, and "
            f"{MOST_LEVELS} is the limit. Group them, or give it as a number."
        )
    codes, _, labels = _merged_truths(column)
    return Covariate(codes, True, labels)


def _arms_of(column: Column) -> tuple[list[Any], Array]:
    """The arms in order, with a control first, and each row's place among them."""

    def rank(key: str) -> tuple[bool, float, str]:
        number = re.match(r"-?\d+(\.\d+)?", key)
        return not re.fullmatch(_CONTROLS, key), float(number[0] if number else "inf"), key

    if not 2 <= len(column.labels.keys) <= MOST_ARMS:
        raise ScmsimError(
            f"A trial has 2 to {MOST_ARMS} arms, but the treatment {column.name!r} holds "
            f"{listing(column.labels.spellings, 8)}. Name the column of "
            "assigned arms."
        )
    codes, keys, values = _merged_truths(column)
    order = sorted(range(len(keys)), key=lambda place: rank(keys[place]))
    return [values[place] for place in order], np.argsort(order)[codes]


def _outcomes_of(column: Column, good: Any) -> Outcomes:
    wanted = None if good is None else key_of(good)
    numeric = column.is_numeric
    if numeric and len(column.distinct) > 50:
        return _continuous(column, wanted, good)
    codes, keys, values = _merged_truths(column)
    meanings = truths(keys)
    if meanings and wanted not in keys:
        asked = {None: [1], "higher": [1], "lower": [0]}.get(wanted) or truths([str(wanted)])
        wanted = keys[meanings.index(asked[0])] if asked and asked[0] in meanings else wanted
    if len(keys) == 1:
        raise ScmsimError(
            f"Every patient has {column.name} = {values[0]!r}, so there is nothing to compare."
        )
    if wanted in keys:
        place = keys.index(wanted)
        others = values[:place] + values[place + 1 :]
        meaning = f"{column.name} = {values[place]!r} is the good outcome"
        meaning += f", as against {listing(others, 8)}"
        return Outcomes(
            (codes == place).astype(float), True, 1.0, meaning, [values[place], *others]
        )
    # Two numbers, or 0 and 1 with a stray third, are more likely codes than amounts.
    coded = len(keys) == 2 or (len(keys) == 3 and {"0", "1"} < set(keys) and "2" not in keys)
    if numeric and (wanted in _DIRECTIONS or (wanted is None and not coded)):
        return _continuous(column, wanted, good)
    given = "" if good is None else f", and never {good!r}"
    raise ScmsimError(
        f"The outcome {column.name!r} holds {listing(values, 8)}{given}. Name the good one with "
        f"good= (--good){', or say higher or lower' if numeric else ''}."
    )


def _continuous(column: Column, wanted: str | None, good: Any) -> Outcomes:
    if wanted is not None and wanted not in _DIRECTIONS:
        raise ScmsimError(
            f"The outcome {column.name!r} is an amount, so good= (--good) is 'higher' or 'lower', "
            f"not {good!r}."
        )
    sign = _DIRECTIONS[wanted or "higher"]
    meaning = f"{'higher' if sign > 0 else 'lower'} {column.name} is better"
    return Outcomes(column.numbers(), False, sign, meaning)


def _merged_truths(column: Column) -> tuple[Array, list[str], list[Any]]:
    """The column's codes, keys and values, with yes, TRUE and 1 as one label."""
    labels = column.labels
    keys, values = labels.keys, labels.values
    meanings = truths(keys)
    if not meanings or len(set(meanings)) == len(keys):
        return labels.codes, keys, values
    merged, present = pd.factorize(np.array(meanings))
    words = [("no", "yes")[meaning] for meaning in present]
    return np.append(merged, -1)[labels.codes], words, list(words)


def _rare_arms(arms: list[Any], counts: Array) -> list[str]:
    notes = []
    for arm, count in zip(arms, counts, strict=True):
        common = [str(other) for other, many in zip(arms, counts, strict=True) if many > 20 * count]
        if common:
            near = difflib.get_close_matches(str(arm), common, n=1, cutoff=0.75)
            hint = f"misspelling of {near[0]!r}" if near else "slip, or a code for 'unknown'"
            notes.append(f"The arm {arm!r} has only {count:,} of the patients. Is it a {hint}?")
    return notes
