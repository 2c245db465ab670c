"""One doubt about a table, and the columns that are searched for such signs."""

import shlex
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from scmsim.data.covariates import is_measurement
from scmsim.data.leaks import among_groups, binned, has_many_groups
from scmsim.data.regression import score_test
from scmsim.data.trial import Trial
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

#: How often each test may fire on an ordinary trial. Together they stay below 1%.
FALSE_ALARM = 0.002


class Verdict(Enum):
    #: Its one reading is plainly right, and is taken.
    TAKE = auto()
    #: The same, if that reading changes a result by enough to matter.
    TAKE_IF_IT_MATTERS = auto()
    #: The analysis is refused if some reading changes a result by enough to matter.
    ASK_IF_IT_MATTERS = auto()
    ASK = auto()
    #: The results are right under every reading.
    MENTION = auto()


class Sign(NamedTuple):
    """Each of the other `readings` is a description, and the fields of the request that it sets."""

    seen: str
    readings: Mapping[str, Mapping[str, Any]]
    remedy: str
    verdict: Verdict = Verdict.ASK_IF_IT_MATTERS
    #: A reading matters if it moves a figure by so many standard errors.
    shift: float = 0.5


def unexplained_columns(trial: Trial, also: Sequence[str] = ()) -> list[Column]:
    """Those that can be named and have no role, less the excluded ones that are not in `also`."""
    sheet, request = trial.origin.sheet, trial.origin.request
    names = [name for name in (*request.exclude, *request.actors) if name not in also]
    skipped = {sheet.position(name) for name in names if sheet.has(name)}
    return [
        column
        for place, column in trial.origin.columns()
        if place not in skipped and sheet.names[place] and sheet.names.count(column.name) == 1
        if len(column.distinct)
    ]


def is_named_as_baseline(trial: Trial, column: Column) -> bool:
    sheet = trial.origin.sheet
    return sheet.position(column.name) in map(sheet.position, trial.origin.request.baseline)


def dependence(column: Column, values: Array, arm: Array) -> float:
    """The p-value of the values' not depending on the column within any arm."""
    bins, residuals = binned(column), np.zeros((len(arm), arm.max() + 1))
    for place in range(arm.max() + 1):
        if (rows := arm == place).any():
            residuals[rows, place] = values[rows] - values[rows].mean()
    common = np.flatnonzero(np.bincount(bins) >= 10)
    forms = [1.0 * (bins[:, None] == common)]
    if is_measurement(column):
        forms.append(np.column_stack([bins, bins == 0]).astype(float))
    for form in forms:
        for place in np.unique(arm):
            form[arm == place] -= form[arm == place].mean(axis=0)
    found = [score_test(form, residuals) for form in forms]
    if has_many_groups(column):
        found.append(among_groups(column.labels.codes, residuals.sum(axis=1)))
    return min(1, len(found) * min(found))


def option(name: str, value: Any) -> str:
    """In Python's spelling, and in the command line's."""
    words = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return f"{name}={value!r} (--{name} {shlex.quote(words)})"
