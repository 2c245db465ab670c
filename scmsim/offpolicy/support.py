"""Refuse a policy that does what the log never could have done."""

from collections.abc import Iterator

import numpy as np

from scmsim.data.covariates import is_measurement, joint_codes
from scmsim.data.leaks import binned
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.tables.columns import Column

#: So many rows would have matched by chance, had the log covered them like the rest.
_EXPECTED_MATCHES = 10


def require_support(name: str, chances: Array, trial: Trial) -> None:
    """`chances` is the policy's [row, arm]. The trial's covariates are its context."""
    own = chances[np.arange(len(trial)), trial.arm]
    refusal = f"The log never covers what {name!r} does"
    if not own.any():
        raise ScmsimError(f"{refusal}: no row got the policy's arm. Its value cannot be estimated.")
    impossible = (trial.chance == 1) & (own < 1)
    if impossible.any() and not _follows_exploring(impossible, (own > 0) & (trial.chance < 1)):
        raise trial.origin.column(str(trial.origin.request.propensity)).complaint(
            impossible,
            f"means that no other arm was possible. {refusal} there. Evaluate a policy that gives "
            "such rows the logged arm",
        )
    for place, arm in enumerate(trial.arms):
        if gap := next(_unmatched(trial, chances[:, place], trial.arm == place), None):
            columns, rows = gap
            raise ScmsimError(
                f"{refusal}: it gives {arm!r} to {rows.sum():,} rows with "
                f"{' and '.join(_described(column, rows) for column in columns)}, and none of "
                "those got it. Evaluate a policy that gives them a logged arm, or log more."
            )


def _follows_exploring(certain: Array, explored: Array) -> bool:
    """An agent that has learned may round its chance to 1. A rule has it 1 from the start."""
    places = np.flatnonzero(certain) / len(certain)
    is_late = (places.mean() - 0.5) * np.sqrt(12 * len(places)) > 3
    earlier = explored[: certain.argmax()].sum()
    return bool(earlier >= 2 and (is_late or places[0] > 0.1 or len(places) < 10))


def _unmatched(trial: Trial, wanted: Array, got: Array) -> Iterator[tuple[list[Column], Array]]:
    """Parts of the context in which an arm is wanted often, and was never given."""
    columns = list(map(trial.origin.column, trial.covariates))
    groups = [[column] for column in columns]
    if len(columns) > 1:
        groups.append(columns)
    parts = [(group, joint_codes(list(map(binned, group))), got.mean()) for group in groups]
    # A rule's cut-off can lie within a bin. Where chances are unknown, look for any long gap.
    for column in (c for c in columns if is_measurement(c) and trial.design.chances is None):
        place = np.unique(column.numbers(), return_inverse=True)[1]
        is_matched = np.bincount(place, got) > 0
        rate = trial.chance[got].min() / (1 + np.log(len(trial)) / _EXPECTED_MATCHES)
        parts.append(([column], (2 * np.cumsum(is_matched) - is_matched)[place], rate))
    for group, cell, rate in parts:
        is_wanted = np.bincount(cell, wanted) * rate >= _EXPECTED_MATCHES
        for empty in np.flatnonzero(is_wanted & (np.bincount(cell, wanted * got) == 0)):
            yield group, (cell == empty) & (wanted > 0)


def _described(column: Column, rows: Array) -> str:
    own = column.only(rows)
    if own.is_numeric and len(own.distinct) > 1:
        return f"{own.name} from {np.nanmin(own.numbers()):g} to {np.nanmax(own.numbers()):g}"
    return f"{own.name} = {own.labels.values[0]!r}" if len(own.distinct) else f"no {own.name}"
