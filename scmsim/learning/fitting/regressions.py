"""Generalised linear and additive mechanisms, each fitted to the rows that have a weight."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from scmsim.data.encoding import Curve
from scmsim.data.regression import least_squares, logistic_coefficients, poisson_coefficients
from scmsim.learning.fitting import noise
from scmsim.learning.fitting.predictor import Terms, matrix_of
from scmsim.learning.fitting.softmax import softmax_coefficients
from scmsim.learning.rows import VariableColumn
from scmsim.model import distributions
from scmsim.model.domain import Array
from scmsim.model.equations import OnColumns

#: A multinomial regression with more coefficients than this is fitted with a sparse matrix.
_MOST_DENSE = 200


class MechanismFit(NamedTuple):
    """For every row, the log of its value's chance or density, and its predicted mean.

    A discrete variable's may also have the `chances` of all its values. Another's has `residuals`,
    as scores and their variances, and each row's rank from 0 to 1 in its own distribution.
    """

    declaration: Any
    log_likelihood: Array
    mean: Array | None
    size: int
    chances: Array | None = None
    residuals: tuple[Array, Array] | None = None
    ranks: Callable[[], Array] = lambda: np.empty(0)
    is_deterministic: bool = False


#: From the variable, its parents' terms, their [term, row] matrix, and the rows' weights.
Regression = Callable[[VariableColumn, Terms, Array, Array], MechanismFit]


def normal(
    variable: VariableColumn, terms: Terms, matrix: Array, weights: Array, logs: bool = False
) -> MechanismFit:
    values = np.log(variable.numbers) if logs else variable.numbers
    predictor = terms.predictor(least_squares(matrix, values, weights), "identity")
    mean = predictor.from_terms(matrix)
    sd, _ = _spread(values - mean, weights, len(matrix), abs(values).max())
    fit = _gaussian(values, mean, sd, (predictor.as_parameter(), sd), logs, len(matrix) + 1)
    return fit._replace(is_deterministic=sd < 1e-7 * values.std() + 2e-12 * abs(values).max())


def lognormal(
    variable: VariableColumn, terms: Terms, matrix: Array, weights: Array
) -> MechanismFit:
    return normal(variable, terms, matrix, weights, logs=True)


def _gaussian(
    values: Array, mean: Array, sd: Any, parameters: tuple[Any, Any], logs: bool, size: int
) -> MechanismFit:
    scores = (values - mean) / sd
    density = -0.5 * scores**2 - np.log(sd * np.sqrt(2 * np.pi))
    precision = np.broadcast_to(np.min(sd) / sd, len(values))
    return MechanismFit(
        (distributions.LogNormal if logs else distributions.Normal)(*parameters),
        density - values if logs else density,
        np.exp(mean + sd**2 / 2) if logs else mean,
        size,
        residuals=(scores * precision, precision**2),
        ranks=lambda: np.asarray(scipy.special.ndtr(scores)),
    )


def location_and_scale(
    variable: VariableColumn,
    terms: Terms,
    matrix: Array,
    weights: Array,
    spread: tuple[Terms, Array] | None,
    logs: bool,
    has_own_noise: bool,
) -> MechanismFit:
    """With terms for the log of the `spread`, or noise that has the residuals' shape, or both."""
    values = np.log(variable.numbers) if logs else variable.numbers
    slopes = least_squares(matrix, values, weights)
    sd: Any = _spread(values - slopes @ matrix, weights, len(matrix), abs(values).max())[0]
    scale = sd
    if spread:
        for _ in range(2):
            logarithm = noise.log_spread(spread[1], values - slopes @ matrix, weights)
            logs_of_sd = logarithm @ spread[1]
            sd = np.exp(logs_of_sd)
            # A floor keeps a few rows that happen to lie near the curve from deciding it.
            slopes = least_squares(matrix, values, weights / sd.clip(np.median(sd) / 30) ** 2)
        predictor = spread[0].predictor(logarithm, "identity")
        function = noise.Spread(predictor, float(logs_of_sd.min()), float(logs_of_sd.max()))
        scale = OnColumns([curve.name for curve in terms.curves], function)
    mean, location = slopes @ matrix, terms.predictor(slopes, "identity").as_parameter()
    fit = _gaussian(values, mean, sd, (location, scale), logs, len(matrix) + 1)
    if not has_own_noise:
        return fit
    scores = (values - mean) / sd
    heights, edges = noise.histogram(scores, weights, fine=True)
    centred = edges - noise.mean_of(heights, edges)
    law = scipy.stats.rv_histogram((heights, centred), density=True)
    return fit._replace(
        declaration=law(loc=location, scale=scale),
        log_likelihood=noise.log_density(*noise.histogram(scores, weights), scores) - np.log(sd),
        ranks=lambda: np.asarray(law.cdf(scores)),
    )


def counts(variable: VariableColumn, terms: Terms, matrix: Array, weights: Array) -> MechanismFit:
    """The mean is Poisson's regression, and the dispersion is by the method of moments."""
    values = variable.numbers
    slopes = np.log([np.average(values, weights=weights)])
    if terms.curves:
        slopes = poisson_coefficients(matrix[1:].T, values, weights)
    predictor = terms.predictor(slopes, "log")
    mean = predictor.from_terms(matrix)
    dispersion = float(weights @ ((values - mean) ** 2 - mean) / (weights @ mean**2))
    if dispersion < 1e-3:
        declaration: Any = distributions.Poisson(predictor.as_parameter())
        law, size, excess = scipy.stats.poisson(mean), len(matrix), np.ones(len(mean))
    else:
        declaration = distributions.NegativeBinomial(predictor.as_parameter(), dispersion)
        size, excess = len(matrix) + 1, 1 + dispersion * mean
        law = scipy.stats.nbinom(1 / dispersion, 1 / excess)
    chance = law.logpmf(values)

    def ranks() -> Array:
        within = np.random.default_rng(0).random(len(values)) * np.exp(chance)
        return np.asarray(law.cdf(values - 1) + within).clip(0, 1)

    residuals = (values - mean) / excess, mean / excess
    return MechanismFit(declaration, chance, mean, size, residuals=residuals, ranks=ranks)


def logistic(variable: VariableColumn, terms: Terms, matrix: Array, weights: Array) -> MechanismFit:
    size = len(variable.values)
    slopes = np.zeros((size, len(matrix)))
    slopes[:, 0] = np.log(np.bincount(variable.column, weights, size).clip(1e-9))
    if size > 2 and slopes.size > _MOST_DENSE:
        slopes = softmax_coefficients(matrix, variable.column, weights, size)
    elif terms.curves and size > 1 and np.ptp(variable.column):
        found = logistic_coefficients(matrix[1:].T, variable.column, weights, "newton-cg", 0.01)
        slopes[0], slopes[-len(found) :] = 0, found
    predictor = terms.predictor(slopes, "softmax")
    declaration: Any = distributions.Categorical(predictor.as_parameter(), variable.values)
    if variable.values == (0, 1):
        chance = terms.predictor(slopes[1] - slopes[0], "logit")
        declaration = distributions.Bernoulli(chance.as_parameter())
    return by_chances(variable, declaration, predictor.from_terms(matrix), (size - 1) * len(matrix))


def empirical(
    variable: VariableColumn, terms: Terms, matrix: Array, weights: Array
) -> MechanismFit:
    """A root's own values if they repeat, and otherwise a histogram."""
    values, used = variable.numbers, weights > 0
    distinct, codes = np.unique(values, return_inverse=True)
    mean = np.full(len(values), np.average(values, weights=weights))
    bins = noise.histogram(values, weights)
    density, size = noise.log_density(*bins, values), len(bins[0])
    repeats = len(distinct) <= min(max(used.sum(), weights.sum()) / 3, 1000)
    if repeats or np.bincount(codes).max() > max(5, len(values) / 50):
        listed = distinct.astype(float if (distinct % 1).any() else int).tolist()
        shares = np.bincount(codes, weights) / weights.sum()
        return MechanismFit(distributions.Measured(shares, listed), density, mean, size)
    if noise.misses_moments(values, weights, *bins):
        bins = noise.histogram(values, weights, fine=True)
    return MechanismFit(scipy.stats.rv_histogram(bins, density=True), density, mean, size)


def by_estimator(estimator: Any) -> Regression:
    """A scikit-learn classifier gives the chances, and a regressor the mean of normal noise."""
    from sklearn.base import clone
    from sklearn.model_selection import KFold, cross_val_predict

    def fit(variable: VariableColumn, terms: Terms, matrix: Array, weights: Array) -> MechanismFit:
        is_classifier = hasattr(estimator, "predict_proba") and bool(variable.values)
        used, target = weights > 0, variable.column if is_classifier else variable.numbers
        given = {"sample_weight": weights[used]} if np.ptp(weights[used]) else {}
        model = _Estimated(
            terms.curves,
            clone(estimator).fit(matrix[1:, used].T, target[used], **given),
            len(variable.values) * is_classifier,
        )
        parameter = OnColumns([curve.name for curve in terms.curves], model)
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
