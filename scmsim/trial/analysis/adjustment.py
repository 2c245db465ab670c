"""What the recorded covariates explain of the intents. Outcomes are never looked at here.

Actors act by thresholds and scores, which no smooth curve follows. So patients are put in strata
by a tree that is fitted to the intents, and splines take up what varies smoothly within them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scmsim.data.encoding import Basis, encode
from scmsim.data.regression import logistic_coefficients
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

    lines = [
        term for covariate in covariates for term in encode(covariate, Basis(every_label=True))
    ]
    plain = np.column_stack(lines).astype(float)
    fitted = np.random.default_rng(0).permutation(n)[:_MOST_FITTED]
    scores = _scores(plain, class_intents, arms, fitted) if plain.shape[1] > 1 else []
    # Ranks keep neighbouring values apart in the tree's single precision.
    inputs = np.column_stack(
        [t if t.dtype == bool else _ranks(t) for t in [*lines, *scores]]
    ).astype(np.float32)
    tree = DecisionTreeRegressor(
        min_samples_leaf=5 * arms,
        max_leaf_nodes=int(np.clip(np.sqrt(n / arms), 2, 128)),
        random_state=0,
    )
    strata = pd.factorize(tree.fit(inputs[fitted], features[fitted]).apply(inputs))[0]
    amounts = sum(not covariate.labelled for covariate in covariates)
    basis = Basis.spline(int(min(4, n / arms / 15 / max(amounts, 1))))
    terms = [term for covariate in covariates for term in encode(covariate, basis)]
    return Adjustment(strata, np.column_stack([np.empty((n, 0)), *terms]))


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _scores(plain: Array, class_intents: Array, arms: int, fitted: Array) -> list[Array]:
    """The linear scores that best predict the classes' intents, for the tree to cut."""
    scores: list[Array] = []
    for intents in class_intents.T[:_MOST_SCORES]:
        rows = fitted[intents[fitted] >= 0]
        if len(np.unique(intents[rows])) > 1 and len(scores) < _MOST_SCORES:
            found = logistic_coefficients(
                plain[rows], intents[rows], np.ones(len(rows)), "newton-cg"
            )
            scores += list(found[:, 1:] @ plain.T)
    return scores
