"""The arm, outcome and covariates of a randomised trial, from its table."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, listing
from scmsim.io.columns import Column, key_of, truths
from scmsim.io.tables import Sheet
from scmsim.model.domain import Array

MOST_ARMS = 100
MOST_LEVELS = 200
_CONTROLS = r"(.*[^a-z])?(placebo|control|none|sham|usual care|standard care)([^a-z].*)?"
_DIRECTIONS = {"higher": 1.0, "high": 1.0, "lower": -1.0, "low": -1.0}


@dataclass(frozen=True)
class Arms:
    """In order, with a control first. `keys` finds an arm by any of its spellings."""

    values: list[Any]
    keys: dict[str, int]

    def find(self, key: str) -> int | None:
        both = truths([key, *self.keys])
        if key not in self.keys and both and both[0] in both[1:]:
            return list(self.keys.values())[both[1:].index(both[0])]
        return self.keys.get(key)


@dataclass(frozen=True)
class Outcomes:
    """On the user's scale. If they are binary, 1 stands for the good value."""

    values: Array
    binary: bool
    sign: float
    meaning: str
    #: A binary outcome's values, the good one first.
    labels: Sequence[Any] = ()


@dataclass(frozen=True)
class Covariate:
    """Numbers with NaN where one is missing, or the codes of labels with -1."""

    values: Array
    labelled: bool
    labels: Sequence[Any] = ()


class TrialTable:
    """The rows that have both an arm and an outcome. `left_out` counts the rest, by reason."""

    def __init__(self, sheet: Sheet, treatment: str, outcome: str, good: Any) -> None:
        self.sheet, self.treatment, self.outcome = sheet, treatment, outcome
        require_distinct(sheet, [treatment, outcome])
        assigned, observed = sheet.column(treatment), sheet.column(outcome)
        self.kept: Array = ~(assigned.missing | observed.missing)
        lacking = {treatment: assigned.missing, outcome: observed.missing & ~assigned.missing}
        self.left_out = sheet.left_out | {
            f"no value for {name!r}": int(rows.sum())
            for name, rows in lacking.items()
            if rows.any()
        }
        if not self.kept.any():
            raise ScmsimError(f"No row of {sheet.name} has both {treatment!r} and {outcome!r}.")
        self.arms, self.arm = arms_of(assigned.only(self.kept))
        self.outcomes = outcomes_of(observed.only(self.kept), good)
        self.notes = _rare_arms(self.arms.values, np.bincount(self.arm))

    def column(self, name: str) -> Column:
        return self.sheet.column(name).only(self.kept)

    def covariate(self, name: str) -> Covariate:
        return covariate_of(self.column(name))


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


def require_distinct(sheet: Sheet, names: Sequence[str]) -> None:
    places = [sheet.position(name) for name in names]
    for name, place in zip(names, places, strict=True):
        if places.count(place) > 1:
            raise ScmsimError(f"The column {name!r} is named twice. Give each column one role.")


def ordered_arms(keys: Sequence[str], values: Sequence[Any]) -> tuple[Arms, Array]:
    """The arms, and the place that each given one has among them."""

    def rank(key: str) -> tuple[bool, float, str]:
        number = re.match(r"-?\d+(\.\d+)?", key)
        return not re.fullmatch(_CONTROLS, key), float(number[0] if number else "inf"), key

    order = sorted(range(len(keys)), key=lambda place: rank(keys[place]))
    places = {keys[old]: new for new, old in enumerate(order)}
    return Arms([values[old] for old in order], places), np.argsort(order)


def arms_of(column: Column) -> tuple[Arms, Array]:
    if not 2 <= len(column.labels.keys) <= MOST_ARMS:
        raise ScmsimError(
            f"A trial has 2 to {MOST_ARMS} arms, but the treatment {column.name!r} holds "
            f"{listing(column.labels.spellings, 8)}. Name the column of "
            "assigned arms."
        )
    codes, keys, values = _merged_truths(column)
    arms, places = ordered_arms(keys, values)
    return arms, places[codes]


def outcomes_of(column: Column, good: Any) -> Outcomes:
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
