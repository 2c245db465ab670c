"""Generalised linear and additive mechanisms, each fitted to the rows that have a weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from scmsim.data.encoding import Curve
from scmsim.data.regression import least_squares, logistic_coefficients, poisson_coefficients
from scmsim.learning.fitting.predictor import Predictor, matrix_of
from scmsim.learning.rows import VariableColumn
from scmsim.model import distributions
from scmsim.model.domain import Array
from scmsim.model.equations import OnColumns

_MOST_BINS = 200


class MechanismFit(NamedTuple):
    """For every row, the log of its value's chance or density, and its predicted mean.

    A discrete variable's may also have the `chances` of all its values.
    """

    declaration: Any
    log_likelihood: Array
    mean: Array | None
    size: int
    chances: Array | None = None


#: From the variable, its parents' curves, their [term, row] matrix, and the rows' weights.
Regression = Callable[[VariableColumn, Sequence[Curve], Array, Array], MechanismFit]


def normal(
    variable: VariableColumn,
    curves: Sequence[Curve],
    matrix: Array,
    weights: Array,
    logs: bool = False,
) -> MechanismFit:
    values = np.log(variable.numbers) if logs else variable.numbers
    predictor = Predictor(tuple(curves), least_squares(matrix, values, weights), "identity")
    mean = predictor.from_terms(matrix)
    sd, density = _spread(values - mean, weights, len(matrix), abs(values).max())
    if logs:
        declaration = distributions.LogNormal(predictor.as_parameter(), sd)
        return MechanismFit(
            declaration, density - values, np.exp(mean + sd**2 / 2), len(matrix) + 1
        )
    return MechanismFit(
        distributions.Normal(predictor.as_parameter(), sd), density, mean, len(matrix) + 1
    )


def lognormal(
    variable: VariableColumn, curves: Sequence[Curve], matrix: Array, weights: Array
) -> MechanismFit:
    return normal(variable, curves, matrix, weights, logs=True)


def counts(
    variable: VariableColumn, curves: Sequence[Curve], matrix: Array, weights: Array
) -> MechanismFit:
    """The mean is Poisson's regression, and the dispersion is by the method of moments."""
    values = variable.numbers
    slopes = np.log([np.average(values, weights=weights)])
    if curves:
        slopes = poisson_coefficients(matrix[1:].T, values, weights)
    predictor = Predictor(tuple(curves), slopes, "log")
    mean = predictor.from_terms(matrix)
    dispersion = float(weights @ ((values - mean) ** 2 - mean) / (weights @ mean**2))
    if dispersion < 1e-3:
        declaration: Any = distributions.Poisson(predictor.as_parameter())
        return MechanismFit(
            declaration, scipy.stats.poisson.logpmf(values, mean), mean, len(matrix)
        )
    declaration = distributions.NegativeBinomial(predictor.as_parameter(), dispersion)
    chance = scipy.stats.nbinom.logpmf(values, 1 / dispersion, 1 / (1 + dispersion * mean))
    return MechanismFit(declaration, chance, mean, len(matrix) + 1)


def logistic(
    variable: VariableColumn, curves: Sequence[Curve], matrix: Array, weights: Array
) -> MechanismFit:
    size = len(variable.values)
    slopes = np.zeros((size, len(matrix)))
    slopes[:, 0] = np.log(np.bincount(variable.column, weights, size).clip(1e-9))
    if curves and size > 1:
        found = logistic_coefficients(matrix[1:].T, variable.column, weights, "newton-cg", 0.01)
        slopes[0], slopes[-len(found) :] = 0, found
    predictor = Predictor(tuple(curves), slopes, "softmax")
    declaration: Any = distributions.Categorical(predictor.as_parameter(), variable.values)
    if variable.values == (0, 1):
        declaration = distributions.Bernoulli(
            Predictor(tuple(curves), slopes[1] - slopes[0], "logit").as_parameter()
        )
    return by_chances(variable, declaration, predictor.from_terms(matrix), (size - 1) * len(matrix))


def empirical(
    variable: VariableColumn, curves: Sequence[Curve], matrix: Array, weights: Array
) -> MechanismFit:
    """A root's own values if they repeat, and otherwise a histogram with bins of equal chance."""
    values, used = variable.numbers, weights > 0
    distinct, codes = np.unique(values, return_inverse=True)
    mean = np.full(len(values), np.average(values, weights=weights))
    edges = np.unique(
        np.quantile(values[used], np.linspace(0, 1, int(min(used.sum() ** 0.4, _MOST_BINS)) + 2))
    )
    heights, _ = np.histogram(values, edges, weights=weights, density=True)
    density = np.log(heights[np.searchsorted(edges[1:-1], values, "right")].clip(1e-300))
    declaration = scipy.stats.rv_histogram((heights, edges), density=True)
    if len(distinct) <= min(used.sum() / 3, 1000) or np.bincount(codes).max() > max(
        5, len(values) / 50
    ):
        listed = distinct.astype(float if (distinct % 1).any() else int).tolist()
        declaration = distributions.Measured(np.bincount(codes, weights) / weights.sum(), listed)
    return MechanismFit(declaration, density, mean, len(heights))


def by_estimator(estimator: Any) -> Regression:
    """A scikit-learn classifier gives the chances, and a regressor the mean of normal noise."""
    from sklearn.base import clone
    from sklearn.model_selection import KFold, cross_val_predict

    def fit(
        variable: VariableColumn, curves: Sequence[Curve], matrix: Array, weights: Array
    ) -> MechanismFit:
        is_classifier = hasattr(estimator, "predict_proba") and bool(variable.values)
        used, target = weights > 0, variable.column if is_classifier else variable.numbers
        given = {"sample_weight": weights[used]} if np.ptp(weights[used]) else {}
        model = _Estimated(
            tuple(curves),
            clone(estimator).fit(matrix[1:, used].T, target[used], **given),
            len(variable.values) * is_classifier,
        )
        parameter = OnColumns([curve.name for curve in curves], model)
        predicted = model.from_terms(matrix)
        if is_classifier:
            return by_chances(
                variable, distributions.Categorical(parameter, variable.values), predicted, 0
            )
        # A flexible model's own residuals are too small, so the spread is from rows left out.
        residuals = target - predicted
        residuals[used] = target[used] - cross_val_predict(
            estimator, matrix[1:, used].T, target[used], cv=KFold(5, shuffle=True, random_state=0)
        )
        sd, density = _spread(residuals, weights, 0, abs(target).max())
        return MechanismFit(distributions.Normal(parameter, sd), density, predicted, 0)

    return fit


@dataclass(frozen=True)
class _Estimated:
    curves: tuple[Curve, ...]
    model: Any
    classes: int

    def __call__(self, *columns: Array) -> Array:
        return self.from_terms(matrix_of(self.curves, columns, len(columns[0])))

    def from_terms(self, matrix: Array) -> Array:
        if not self.classes:
            return np.asarray(self.model.predict(matrix[1:].T), float)
        return np.asarray(
            self.model.predict_proba(matrix[1:].T) @ np.eye(self.classes)[self.model.classes_]
        )


def by_chances(
    variable: VariableColumn, declaration: Any, chances: Array, size: int
) -> MechanismFit:
    """From [row, value] chances."""
    own = np.log(chances[np.arange(len(chances)), variable.column].clip(1e-6))
    mean = None if variable.is_labelled else chances @ np.array(variable.values)
    return MechanismFit(declaration, own, mean, size, chances)


def _spread(residuals: Array, weights: Array, terms: int, scale: float) -> tuple[float, Array]:
    count = weights.sum()
    sd = max(float(np.sqrt(weights @ residuals**2 / max(count - terms, 1))), 1e-12 * scale, 1e-300)
    return sd, -0.5 * (residuals / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
