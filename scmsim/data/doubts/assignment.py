"""Signs that patients' chances of the arms were not what the analysis takes them to be."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.covariates import is_identifier, is_measurement, joint_codes, numbers_or_none
from scmsim.data.design import MOST_NUMERIC_STRATA
from scmsim.data.doubts.sign import (
    FALSE_ALARM,
    Sign,
    Verdict,
    dependence,
    is_named_as_baseline,
    option,
    unexplained_columns,
)
from scmsim.data.leaks import Leaks
from scmsim.data.names import names_a_place, words_of
from scmsim.data.reading import PLAIN_CONTROL
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.tables.columns import Column, key_of, truths

_CHANCES = {"propensity", "pscore", "ps", "p", "prob", "probability", "chance"}
_TREATMENTS = {"arm", "group", "treatment", "treated", "active", "drug", "intervention"}
_TREATMENTS |= {"experimental", "new"}
#: A column biases a comparison only if the outcome depends on it too.
BEARS_ON_OUTCOME = 0.02
_AMONG_CLUSTERS = 0.1
_LATER = {"post", "after", "final", "followup", "change", "discharge", "death", "last", "exit"}
IF_SIMPLE = f"If all patients had the same chance of each arm, pass {option('strata', [])}."


def is_said_to_be_simple(trial: Trial) -> bool:
    request = trial.origin.request
    return "strata" in request.stated and not request.strata


def predicted_arm(trial: Trial) -> Iterator[Sign]:
    """Once the allocation is described, only a column named as baseline can contradict it."""
    request = trial.origin.request
    if trial.design.is_observational or is_said_to_be_simple(trial):
        return
    leaks, columns = Leaks(trial), unexplained_columns(trial)
    if request.strata or request.propensity or request.periods:
        columns = [column for column in columns if is_named_as_baseline(trial, column)]
    columns = [c for c in columns if is_named_as_baseline(trial, c) or not is_named_as_later(c)]
    tested = [(leaks.unevenness(column), column) for column in columns]
    uneven = [
        column
        for p_value, column in sorted(tested, key=lambda pair: pair[0])
        if p_value < _level(trial, column, len(columns)) and not is_identifier(column)
        if not _follows_from_arm(column, trial, leaks) and not leaks.restates_outcome(column)
        if not leaks.nearly_copies_outcome(column)
    ]
    chances = [column for column in columns if _holds_chances(column, column in uneven)]
    if chances and "propensity" not in request.stated:
        name = chances[0].name
        yield Sign(
            f"{name!r} looks like each row's chance of its arm, but is not used as that.",
            {"weighted by it": {"propensity": name}},
            f"If it is, pass {option('propensity', name)}. {IF_SIMPLE}",
            Verdict.ASK if chances[0] in uneven else Verdict.ASK_IF_IT_MATTERS,
        )
        return
    ranks = pd.Series(trial.outcomes.values).rank().to_numpy()
    if uneven := [c for c in uneven if dependence(c, ranks, trial.arm) < BEARS_ON_OUTCOME]:
        yield _imbalance(trial, uneven)


def _level(trial: Trial, column: Column, tests: int) -> float:
    """A few clusters hide unequal chances, so what they share is asked about on less evidence."""
    if trial.origin.request.cluster is not None and column.name != trial.origin.request.cluster:
        is_shared = joint_codes([trial.unit, column.codes]).max() == trial.unit.max()
        if is_shared and "cluster" not in trial.origin.request.stated:
            return _AMONG_CLUSTERS
    return FALSE_ALARM / tests


def _imbalance(trial: Trial, uneven: list[Column]) -> Sign:
    names, request = [column.name for column in uneven], trial.origin.request
    is_stratum = len(uneven[0].distinct) <= MOST_NUMERIC_STRATA or not is_measurement(uneven[0])
    role = "strata" if is_stratum or names_a_place(names[0]) else "confounders"
    first = [*getattr(request, role), names[0]]
    readings: dict[str, Any] = {f"adjusted for {names[0]!r}": {role: tuple(first)}}
    remedy = (
        f"If {names[0]!r} was recorded before treatment and the chance of treatment depended on "
        f"it, pass {option(role, first)}"
    )
    if len(names) > 1:
        readings["adjusted for them all"] = {"confounders": tuple(names)}
        remedy += f"; if on them all, {option('confounders', names)}"
    otherwise = IF_SIMPLE
    if trial.design.chance is not None:
        otherwise = "If it was recorded after treatment, do not name it as recorded before."
    return Sign(
        f"The arms differ in {listing(names, 5)} by more than randomisation allows, and the "
        "outcome depends on that too.",
        readings,
        f"{remedy}. {otherwise}",
    )


def is_named_as_later(column: Column) -> bool:
    return bool(_LATER & set(words_of(column.name)))


def unclear_control(trial: Trial) -> Iterator[Sign]:
    request, keys = trial.origin.request, list(map(key_of, trial.arms))
    controls = [key for key in keys if PLAIN_CONTROL.fullmatch(key) or re.match(r"0(?![\d.])", key)]
    treated = [_TREATMENTS.issuperset(words_of(key) or ["?"]) for key in keys]
    is_told = controls == keys[:1] or truths(keys) == [0, 1] or treated == [False, True]
    if request.arms is None and request.reference is None and not is_told:
        first, second = trial.arms[:2]
        yield Sign(
            "The control cannot be told from the arms' names.",
            {f"with {second!r} as the control": {"reference": second}},
            f"Name it, as in {option('reference', first)} or {option('reference', second)}.",
            Verdict.ASK,
        )


def _follows_from_arm(column: Column, trial: Trial, leaks: Leaks) -> bool:
    """As a dose does. A measurement that varies in every arm may be what decided the arm."""
    varies = all(
        len(np.unique(column.codes[trial.arm == arm])) > 5 for arm in range(len(trial.arms))
    )
    return leaks.gives_arm_away(column) and not (varies and is_measurement(column))


def _holds_chances(column: Column, is_uneven: bool) -> bool:
    words = set(words_of(column.name))
    numbers = numbers_or_none(column) if words & _CHANCES else None
    if numbers is None or not ((numbers > 0) & (numbers <= 1)).all() or np.ptp(numbers) < 0.01:
        return False
    return is_uneven or bool(words & {"propensity", "pscore"})
