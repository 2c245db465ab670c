"""Signs that the chances of the arms changed as a trial went on."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from scmsim.data.covariates import is_identifier, numbers_or_none
from scmsim.data.doubts.assignment import BEARS_ON_OUTCOME, IF_SIMPLE, is_named_as_later
from scmsim.data.doubts.sign import FALSE_ALARM, Sign, Verdict, option, unexplained_columns
from scmsim.data.leaks import among_groups, association
from scmsim.data.trial import Trial
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}")


def drifting_arm(trial: Trial) -> Iterator[Sign]:
    """The rows may be in the order of time, unless they are sorted by the arm or the outcome."""
    request, values = trial.origin.request, pd.Series(trial.outcomes.values)
    is_sorted = np.count_nonzero(np.diff(trial.arm)) < len(trial.arms)
    is_sorted |= values.is_monotonic_increasing or values.is_monotonic_decreasing
    if is_sorted or not trial.design.is_simple or request.weights or "strata" in request.stated:
        return
    fifth = np.arange(len(trial)) * 5 // len(trial)
    if association(trial.arm, fifth) >= FALSE_ALARM:
        return
    count = int(np.clip(len(trial) // 100, 5, 20))
    yield Sign(
        "The arms' shares change from the first rows to the last, as they do when an allocation "
        "adapts. If patients change along the rows too, that biases the comparison.",
        {f"within {count} periods": {"periods": count}},
        "If each row's chance of its arm is known, name it with propensity= (--propensity). If "
        f"the rows are in the order of time, pass {option('periods', count)}. {IF_SIMPLE}",
    )


def drift_by_a_column(trial: Trial) -> Iterator[Sign]:
    """A date or a serial number holds the order of time when the rows do not."""
    request, ranks = trial.origin.request, pd.Series(trial.outcomes.values).rank()
    if not trial.design.is_simple or request.weights or "strata" in request.stated:
        return
    residuals = (ranks - ranks.groupby(trial.arm).transform("mean")).to_numpy()
    for column in unexplained_columns(trial):
        times = None if is_named_as_later(column) else _as_times(column)
        if times is None or not np.diff(order := np.argsort(times, kind="stable")).min() < 0:
            continue
        arm, fifth = trial.arm[order], np.arange(len(trial)) * 5 // len(trial)
        # Patients may have been numbered after the table was sorted by their arm or outcome.
        is_sorted = (
            np.mean(np.diff(arm) != 0) < 0.1
            or abs(np.diff(np.sign(np.diff(ranks[order])))).mean() < 0.1
        )
        is_drifting = association(arm, fifth) < FALSE_ALARM / 2
        if (
            is_drifting
            and not is_sorted
            and among_groups(fifth, residuals[order]) < BEARS_ON_OUTCOME
        ):
            yield Sign(
                f"The arms' shares change along {column.name!r}, and so do the outcomes.",
                {},
                "If that is the order of enrolment, sort the rows by it and pass "
                f"{option('periods', 10)}. {IF_SIMPLE}",
                Verdict.ASK,
            )
            return


def _as_times(column: Column) -> Array | None:
    if column.missing.any() or len(column.distinct) < 20:
        return None
    if column.is_numeric:
        return numbers_or_none(column) if is_identifier(column) else None
    if not _DATE.match(str(column.distinct[0])):
        return None
    for dayfirst in (False, True):
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(column.distinct, errors="coerce", dayfirst=dayfirst, utc=True)
        if dates.notna().all():
            return np.asarray(dates.asi8[column.codes])
    return None
