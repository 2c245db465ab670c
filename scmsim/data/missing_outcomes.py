"""Outcomes that are missing by recorded columns, as doubly robust pseudo-observations.

Within its arm, each row gets its predicted outcome plus, if it was observed, its residual over its
chance of being observed. Any analysis can then average the rows like plain outcomes.
"""

import itertools
from dataclasses import replace

import numpy as np

from scmsim.data.covariates import covariate_of
from scmsim.data.encoding import Basis, encode, terms_of
from scmsim.data.regression import least_squares, logistic
from scmsim.data.trial import Origin, Trial
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array

#: Outcomes cannot be recovered for rows whose like are observed less often than this.
_SELDOM = 0.05
_ROWS_A_PRODUCT = 100


def terms_of_losses(origin: Origin) -> Array:
    """The columns by which outcomes are lost, and their products if those are few."""
    covariates = {name: covariate_of(origin.column(name)) for name in origin.request.lost_by}
    terms = terms_of(covariates, count := int(origin.kept.sum())).to_numpy()
    lines = [encode(covariate, Basis()) for covariate in covariates.values()]
    pairs = [pair for two in itertools.combinations(lines, 2) for pair in itertools.product(*two)]
    products = [a * b for a, b in pairs] if len(pairs) <= count / _ROWS_A_PRODUCT else []
    return np.column_stack([terms, *products])


def with_missing_outcomes(trial: Trial, assigned: Array) -> Trial:
    """`assigned` has the arm of every row of the sheet, or -1."""
    origin = replace(trial.origin, kept=assigned >= 0)
    arm, is_seen, names = (
        assigned[origin.kept],
        trial.origin.kept[origin.kept],
        origin.request.lost_by,
    )
    terms = terms_of_losses(origin)
    values = np.zeros(len(arm))
    values[is_seen] = trial.outcomes.values
    for place, name in enumerate(trial.arms):
        rows = arm == place
        own, seen = terms[rows], is_seen[rows]
        if seen.all():
            continue
        chance = logistic(own, np.ones(len(own), bool), seen, np.ones(len(own)))
        if np.mean(chance < _SELDOM) > 0.02 or 3 * own.shape[1] > seen.sum():
            raise ScmsimError(
                f"In the arm {name!r}, some kinds of patient by {listing(names)} have too few "
                "outcomes to stand for the rest. Recover outcomes, or leave those patients out of "
                "every arm."
            )
        weight, matrix = seen / chance.clip(_SELDOM), np.vstack([np.ones(len(own)), own.T])
        predicted = least_squares(matrix, values[rows], weight) @ matrix
        # Residuals are smaller than errors, by the share of the rows that the fit has spent.
        inflation = np.sqrt(seen.sum() / (seen.sum() - own.shape[1]))
        values[rows] = predicted + inflation * weight * (values[rows] - predicted)
    left_out = dict(trial.left_out)
    left_out[f"no value for {origin.outcome!r}"] -= len(arm) - len(trial)
    return replace(
        trial,
        arm=arm,
        outcomes=replace(trial.outcomes, values=values, binary=False),
        left_out={reason: count for reason, count in left_out.items() if count},
        _origin=origin,
    )
