"""The models of doubly robust estimates: for each row's chance of each arm, and for its outcome."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.trial import Covariate
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

MOST_TERMS = 500
#: A number with no more values than this gets a term for each, as a label does.
FEW_VALUES = 5
LEAST_CHANCE = 1e-3
_SKEWED = 2


def terms_of(covariates: Mapping[str, Covariate], rows: int) -> pd.DataFrame:
    """A term for each label but the first; a line and a square for a measurement.

    A skewed amount has its logarithm too, and a missing value has a term of its own.
    """
    terms: dict[str, Array] = {}
    for name, covariate in covariates.items():
        values, known = covariate.values, ~covariate.missing
        levels = np.unique(values[known])
        if covariate.labelled or len(levels) <= FEW_VALUES:
            for level in levels[1:]:
                label = covariate.labels[level] if covariate.labelled else f"{level:g}"
                terms[f"{name} = {label}"] = values == level
        else:
            terms[name] = np.where(known, values - values[known].mean(), 0) / values[known].std()
            terms[f"{name}²"] = terms[name] ** 2
            if levels[0] >= 0 and np.mean(terms[name][known] ** 3) > _SKEWED:
                logs = np.log(np.where(known, values, 0).clip(levels[levels > 0][0]))
                terms[f"log {name}"] = (logs - logs[known].mean()) * known
        if len(levels) and not known.all():
            terms[f"{name} is missing"] = ~known
        if len(terms) > MOST_TERMS:
            raise ScmsimError(
                f"With {name!r} there are over {MOST_TERMS} terms to adjust for. Name fewer "
                "columns, or group their labels."
            )
    return pd.DataFrame(terms, range(rows), dtype=float)


def fitted_chances(terms: Array, arm: Array, arms: int, weights: Array) -> Array:
    """[row, arm], by a logistic regression of each arm against the later ones."""
    chances, left = np.empty((len(arm), arms)), np.ones(len(arm))
    for place in range(arms - 1):
        rows = arm >= place
        chances[:, place] = left * _logistic(terms, rows, arm[rows] == place, weights[rows])
        left = left - chances[:, place]
    chances[:, -1] = left
    return chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)


def fitted_outcomes(terms: Array, rows: Array, values: Array, binary: bool) -> tuple[Array, Array]:
    """A prediction for every row from a fit to `rows`, and the leverage of each of those."""
    # Centred, a term that is constant in these rows gets no weight, whatever it is in the others.
    centred, own = terms - terms[rows].mean(axis=0), values[rows]
    centred = centred[:, centred[rows].std(axis=0) > 1e-5]
    inverse = np.linalg.pinv(centred[rows].T @ centred[rows], 1e-10, hermitian=True)
    leverage = np.einsum("ij,ij->i", centred[rows] @ inverse, centred[rows]) + 1 / len(own)
    # With few events a logistic model fits them too well, and a linear one is safer.
    if binary and min(own.sum(), (1 - own).sum()) >= 10 * (centred.shape[1] + 1):
        return _logistic(centred, rows, own, np.ones(len(own))), leverage
    return own.mean() + centred @ (inverse @ ((own - own.mean()) @ centred[rows])), leverage


def with_intercept(terms: Array) -> Array:
    return np.column_stack([np.ones(len(terms)), terms])


def _logistic(terms: Array, rows: Array, events: Array, weights: Array) -> Array:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    matrix = with_intercept(terms)
    # Separation gives chances near 0 and 1, which the check of overlap then reports.
    with warnings.catch_warnings(action="ignore"):
        model = GLM(events.astype(float), matrix[rows], Binomial(), var_weights=weights)
        return np.asarray(model.fit(maxiter=30, wls_method="pinv").predict(matrix))


def ridge_logistic(ridge: float, **settings: Any) -> Any:
    """scikit-learn's logistic regression, whose `C` becomes `alpha` = 1 / C from version 1.10."""
    from sklearn.linear_model import LogisticRegression

    is_renamed = "alpha" in LogisticRegression().get_params()
    return LogisticRegression(**{"alpha": ridge} if is_renamed else {"C": 1 / ridge}, **settings)
