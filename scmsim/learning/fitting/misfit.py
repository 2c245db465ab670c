"""Whether a fitted mechanism misses how its variable's mean depends on the parents."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy

from scmsim.learning.fitting.predictor import columns_of, curve_of
from scmsim.learning.fitting.regressions import MechanismFit
from scmsim.learning.rows import Rows

_MOST_ROWS, _MOST_TERMS, _MOST_PRODUCTS = 10_000, 100, 60
_FALSE_ALARM = 1e-4
#: A miss matters if it makes up this share of the residuals' variance.
_MATERIAL = 0.003


def misses_the_mean(rows: Rows, name: str, parents: Sequence[str], fit: MechanismFit) -> bool:
    """A robust score test of the residuals, against curves and products of the parents."""
    some = slice(None, None, -(-len(rows.weights) // _MOST_ROWS))
    weights, variable = rows.weights[some], rows[name]
    if fit.chances is None:
        residuals = (variable.numbers - fit.mean)[None, some]
        variances = residuals**2 + (1e-9 * abs(variable.numbers).max()) ** 2
    else:  # Either estimate of the variance alone is too small somewhere, if events are rare.
        chances = fit.chances[some].T[1:9]
        residuals = (variable.column[some] == np.arange(1, len(chances) + 1)[:, None]) - chances
        variances = (residuals**2 + chances * (1 - chances)) / 2
    curves = [
        curve_of(rows[parent].by_value(), bends=True).terms(column[some])
        for parent, column in zip(parents, columns_of(rows, parents), strict=True)
    ]
    leading = [
        terms if rows[parent].values else [rows[parent].column[some] - rows[parent].column.mean()]
        for parent, terms in zip(parents, curves, strict=True)
    ]
    products = (
        one * other
        for pair in itertools.combinations(leading, 2)
        for one, other in itertools.product(*pair)
    )
    basis = np.array(
        [
            np.ones(len(weights)),
            *itertools.islice(itertools.chain(*curves), _MOST_TERMS),
            *itertools.islice(products, _MOST_PRODUCTS),
        ]
    )
    basis /= abs(basis).max(axis=1, keepdims=True).clip(1e-300)
    least = max(
        scipy.special.chdtri(len(basis), _FALSE_ALARM / max(len(residuals), 1)),
        len(basis) + _MATERIAL * weights.sum(),
    )
    for residual, variance in zip(residuals, variances, strict=True):
        total, spread = basis @ (residual * weights), (basis * (variance * weights)) @ basis.T
        if total @ np.linalg.lstsq(spread, total, rcond=1e-12)[0] > least:
            return True
    return False
