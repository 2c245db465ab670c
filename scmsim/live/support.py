"""Refuse a policy that does what the log never could have done."""

import numpy as np
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.leaks import binned
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError
from scmsim.io.columns import Column
from scmsim.model.domain import Array

#: So many rows would have matched by chance, had the log covered them like the rest.
_EXPECTED_MATCHES = 10


def require_support(name: str, chances: Array, trial: Trial) -> None:
    """`chances` is the policy's [row, arm]. The trial's covariates are its context."""
    own, refusal = (
        chances[np.arange(len(trial)), trial.arm],
        f"The log never covers what {name!r} does",
    )
    if not own.any():
        raise ScmsimError(f"{refusal}: no row got the policy's arm. Its value cannot be estimated.")
    impossible = (trial.chance == 1) & (own < 1)
    # An agent that has learned may round its chance to 1, but only after it has explored.
    lateness = (np.flatnonzero(impossible) / len(trial) - 0.5).sum() * np.sqrt(
        12 / max(impossible.sum(), 1)
    )
    explored = ((own > 0) & (trial.chance < 1))[: impossible.argmax()].sum()
    if (
        impossible.any()
        and (explored < 2 or lateness < -scipy.special.ndtri(1e-3))
        and explored < len(trial) / 10 + 50 * (impossible.sum() > 2)
    ):
        column = trial.origin.column(str(trial.origin.request.propensity))
        reason = (
            f"means that no other arm was possible. {refusal} there. Evaluate a policy that gives "
            "such rows the logged arm"
        )
        raise column.complaint(impossible, reason)
    columns = list(map(trial.origin.column, trial.covariates))
    for group in [*([column] for column in columns), *[columns] * (len(columns) > 1)]:
        cell = joint_codes([binned(column) for column in group])
        for place, arm in enumerate(trial.arms):
            wanted, got = chances[:, place], trial.arm == place
            expected = np.bincount(cell, wanted) * got.mean()
            lacking = (expected >= _EXPECTED_MATCHES) & (np.bincount(cell, wanted * got) == 0)
            for empty in np.flatnonzero(lacking):
                rows = (cell == empty) & (wanted > 0)
                raise ScmsimError(
                    f"{refusal}: it gives {arm!r} to {rows.sum():,} rows with "
                    f"{' and '.join(_described(column, rows) for column in group)}, and none of "
                    "those got it. Evaluate a policy that gives them a logged arm, or log more."
                )


def _described(column: Column, rows: Array) -> str:
    own = column.only(rows)
    if own.is_numeric and len(own.distinct) > 1:
        return f"{own.name} from {np.nanmin(own.numbers()):g} to {np.nanmax(own.numbers()):g}"
    return f"{own.name} = {own.labels.values[0]!r}" if len(own.distinct) else f"no {own.name}"
