"""Refuse a fit in which the models of the arm and of the outcome miss one and the same pattern.

The effect's bias is the mean product of their errors. A row's neighbours share those errors and
not its noise, so its arm's residual times their outcomes' residuals shows part of that bias.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from scmsim.effects.atoms import Atoms
from scmsim.effects.encoding import Feature, spans
from scmsim.errors import ScmsimError, listing
from scmsim.model.domain import Array

_NEIGHBOURS, _MOST_COLUMNS, _MOST_ROWS = 10, 4, 20_000
# A bias counts from so many standard errors, and from this share of the residuals' deviation.
_CLEAR_Z, _LEAST_BIAS = 4.5, 0.08


def refuse_confounding_left(
    features: Sequence[Feature], x: Array, treated: Array, chance: Array, residual: Array
) -> None:
    rows = slice(None, None, 1 + len(x) // _MOST_ROWS)
    x, chance, surprise, residual = x[rows], chance[rows], (treated - chance)[rows], residual[rows]
    columns = _behind(chance, x)
    # The jitter keeps rows with equal features from all having the same few neighbours.
    places = scipy.stats.rankdata(x[:, columns], axis=0)
    places += np.random.default_rng(0).random(places.shape)
    for count in range(1, len(columns) + 1):
        own = places[:, :count]
        nearest = scipy.spatial.KDTree(own).query(own, 1 + _NEIGHBOURS)[1][:, 1:]
        products = surprise * residual[nearest].mean(axis=1)
        bias = products.sum() / (surprise @ surprise)
        is_clear = abs(products.sum()) > _CLEAR_Z * np.linalg.norm(products)
        if is_clear and abs(bias) > _LEAST_BIAS * residual.std():
            names = [
                f.name for f, at in spans(features) if np.isin(columns[:count], np.r_[at]).any()
            ]
            raise ScmsimError(
                f"The arm and the outcome both follow a pattern in {listing(names)} that the "
                f"model cannot fit, which biases the effects by {bias:+.2g} or more. Add what "
                "decided the arm, such as a score or a rule on those features, to X as a column."
            )


def _behind(chance: Array, x: Array) -> Array:
    """The few columns that the chance of treatment is most associated with."""
    atoms, strengths = Atoms(x), np.zeros(x.shape[1])
    sums = (chance - chance.mean()).astype(np.float32) @ atoms.values
    np.maximum.at(strengths, atoms.feature, abs(sums) / atoms.values.std(axis=0).clip(1e-12))
    return np.argsort(-strengths)[:_MOST_COLUMNS]
