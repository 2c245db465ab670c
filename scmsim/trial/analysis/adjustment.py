"""What the recorded covariates explain of the intents. Outcomes are never looked at here.

Actors act by thresholds and scores, which no smooth curve follows. So patients are put in strata
by a tree that is fitted to the intents, and splines take up what varies smoothly within them.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scmsim.data.regression import ridge_logistic
from scmsim.data.trial import Covariate
from scmsim.intents.vectorised import numbered_rows
from scmsim.model.domain import Array

_PATIENTS_AN_EXACT_STRATUM = 10
_MOST_FITTED = 100_000
_MOST_SCORES = 12


@dataclass(frozen=True)
class Adjustment:
    """Each patient's stratum, and [patient, term] of the terms to regress on within strata."""

    strata: Array
    terms: Array


def adjustment_for(
    covariates: Sequence[Covariate], features: Array, class_intents: Array, arms: int
) -> Adjustment:
    n = len(features)
    if not covariates:
        return Adjustment(np.zeros(n, np.int64), np.empty((n, 0)))
    codes = np.column_stack([pd.factorize(covariate.values)[0] for covariate in covariates])
    strata, distinct = numbered_rows(codes, int(codes.max()) + 1)
    if len(distinct) * _PATIENTS_AN_EXACT_STRATUM <= n:
        return Adjustment(strata, np.empty((n, 0)))
    from sklearn.tree import DecisionTreeRegressor

    amounts = [_standardised(c.values) for c in covariates if not c.labelled]
    flags = [flag for covariate in covariates for flag in _flags(covariate)]
    plain = np.column_stack([*amounts, *flags])
    fitted = np.random.default_rng(0).permutation(n)[:_MOST_FITTED]
    scores = _scores(plain, class_intents, arms, fitted) if plain.shape[1] > 1 else []
    # Ranks keep neighbouring values apart in the tree's single precision.
    inputs = np.column_stack([*map(_ranks, [*amounts, *scores]), *flags]).astype(np.float32)
    tree = DecisionTreeRegressor(
        min_samples_leaf=5 * arms,
        max_leaf_nodes=int(np.clip(np.sqrt(n / arms), 2, 128)),
        random_state=0,
    )
    strata = pd.factorize(tree.fit(inputs[fitted], features[fitted]).apply(inputs))[0]
    knots = int(min(4, n / arms / 15 / max(len(amounts), 1)))
    bends = [bend for amount in amounts for bend in _hinges(amount, knots)]
    return Adjustment(strata, np.column_stack([plain, *bends]))


def _standardised(values: Array) -> Array:
    known = values[~np.isnan(values)]
    if not len(known):
        return np.zeros(len(values))
    return np.nan_to_num((values - known.mean()) / (known.std() or 1))  # type: ignore[no-any-return]


def _flags(covariate: Covariate) -> list[Array]:
    """One for each label. A missing value is a label too: the actors did not see it either."""
    if covariate.labelled:
        levels = np.unique(covariate.values)
        return [covariate.values == level for level in levels[len(levels) == 2 :]]
    return [covariate.missing] if covariate.missing.any() else []


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _hinges(values: Array, knots: int) -> list[Array]:
    places = np.unique(np.quantile(values, np.arange(1, knots + 1) / (knots + 1)))
    return [np.maximum(values - place, 0) for place in places]


def _scores(plain: Array, class_intents: Array, arms: int, fitted: Array) -> list[Array]:
    """The linear scores that best predict the classes' intents, for the tree to cut."""
    from sklearn.exceptions import ConvergenceWarning

    scores: list[Array] = []
    for intents in class_intents.T[:_MOST_SCORES]:
        rows = fitted[intents[fitted] >= 0]
        if len(np.unique(intents[rows])) > 1 and len(scores) < _MOST_SCORES:
            # A rule that separates exactly has no finite fit, and its direction is all we need.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = ridge_logistic(1e-4).fit(plain[rows], intents[rows])
            scores += list(model.coef_ @ plain.T)
    return scores
