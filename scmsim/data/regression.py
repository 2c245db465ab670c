"""The regressions that every analysis fits, and a test of what they miss."""

import warnings
from typing import Any

import numpy as np
import scipy

from scmsim.model.domain import Array

LEAST_CHANCE = 1e-3


def least_squares(matrix: Array, values: Array, weights: Any = 1.0) -> Array:
    """The coefficients for [term, row] terms, and the shortest ones if terms are collinear."""
    weighted = matrix * weights
    return np.asarray(np.linalg.lstsq(weighted @ matrix.T, weighted @ values, rcond=1e-12)[0])


def logistic_coefficients(
    terms: Array, codes: Array, weights: Array, solver: str = "newton-cholesky", ridge: float = 1e-4
) -> Array:
    """[value, 1 + term], with the intercept first. Of two values, only the second has a row.

    A faint ridge keeps them finite where terms separate the values, and a line search keeps
    Newton's steps from diverging.
    """
    from sklearn.linear_model import LogisticRegression

    # scikit-learn's C becomes alpha = 1 / C from version 1.10.
    ridge, is_renamed = (
        ridge * weights[weights > 0].min(),
        "alpha" in LogisticRegression().get_params(),
    )
    strength = {"alpha": ridge} if is_renamed else {"C": 1 / ridge}
    with warnings.catch_warnings(action="ignore"):  # Of collinear terms, which leave the fit sound.
        model = LogisticRegression(**strength, solver=solver, tol=1e-7).fit(terms, codes, weights)
    return np.column_stack([model.intercept_, model.coef_])


def poisson_coefficients(terms: Array, counts: Array, weights: Array) -> Array:
    """With the intercept first."""
    from sklearn.linear_model import PoissonRegressor

    with warnings.catch_warnings(action="ignore"):  # Of collinear terms, which leave the fit sound.
        model = PoissonRegressor(alpha=1e-9, solver="newton-cholesky").fit(terms, counts, weights)
    return np.append(model.intercept_, model.coef_)


def fitted_chances(terms: Array, arm: Array, arms: int, weights: Array) -> Array:
    """[row, arm], by a logistic regression of each arm against the later ones."""
    chances, left = np.empty((len(arm), arms)), np.ones(len(arm))
    for place in range(arms - 1):
        rows = arm >= place
        chances[:, place] = left * logistic(terms, rows, arm[rows] == place, weights[rows])
        left = left - chances[:, place]
    chances[:, -1] = left
    return chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)


def logistic(terms: Array, rows: Array, events: Array, weights: Array) -> Array:
    """The chance of the event in every row, from a fit to `rows`."""
    if not terms.shape[1]:
        return np.full(len(terms), np.average(events, weights=weights))
    ((intercept, *slopes),) = logistic_coefficients(terms[rows], events, weights)
    return np.asarray(scipy.special.expit(intercept + terms @ slopes))


def score_test(terms: Array, residuals: Array) -> float:
    """The p-value of [row, term] centred terms' saying nothing of any of the [row, any] residuals.

    Each variance is the mean of the robust and the plain one, since either alone can be too small.
    """
    statistic, freedom = 0.0, 0
    for residual in residuals.T:
        own, errors = terms[residual != 0], residual[residual != 0]
        if len(errors):
            spread = (own.T * (errors**2 + np.mean(errors**2)) / 2) @ own
            sizes, axes = np.linalg.eigh(spread)
            kept = sizes > 1e-9 * (errors @ errors)
            statistic += ((errors @ own @ axes[:, kept]) ** 2 / sizes[kept]).sum()
            freedom += kept.sum()
    return float(scipy.special.chdtrc(freedom, statistic)) if freedom else 1.0
