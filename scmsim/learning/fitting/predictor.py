"""A sum of a curve for each parent (a line, a bent line or a value a label), and of products."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from scmsim.data.encoding import Basis, Curve
from scmsim.data.trial import Covariate
from scmsim.learning.rows import Rows, VariableColumn
from scmsim.model.domain import Array
from scmsim.model.equations import Linear, Logistic, OnColumns

_BENDS = tuple(np.linspace(0.05, 0.95, 5))


def curve_of(variable: VariableColumn, bends: bool) -> Curve:
    by_level = len(variable.values) > 2 and (bends or variable.is_coded)
    basis = Basis(len(variable.values) if by_level else 0, _BENDS if bends else ())
    column = variable.column if variable.is_labelled else variable.numbers
    return Curve.of(variable.name, Covariate(column, variable.is_labelled, variable.values), basis)


def matrix_of(curves: Sequence[Curve], columns: Sequence[Array], count: int) -> Array:
    """[term, row], with the intercept first."""
    terms = (
        term for curve, column in zip(curves, columns, strict=True) for term in curve.terms(column)
    )
    return np.array([np.ones(count), *terms], float)


def columns_of(rows: Rows, names: Sequence[str]) -> list[Array]:
    return [rows[name].column if rows[name].is_labelled else rows[name].numbers for name in names]


@dataclass(frozen=True)
class Predictor:
    """`link` is "identity", "log", "logit" or, with a row of coefficients a value, "softmax"."""

    curves: tuple[Curve, ...]
    coefficients: Array
    link: str

    def __call__(self, *columns: Array) -> Array:
        return self.from_terms(matrix_of(self.curves, columns, len(columns[0])))

    def from_terms(self, matrix: Array) -> Array:
        total = self.coefficients @ matrix
        if self.link == "softmax":
            return np.asarray(scipy.special.softmax(total, axis=0).T)
        return np.asarray(
            {"identity": np.asarray, "log": np.exp, "logit": scipy.special.expit}[self.link](total)
        )

    def as_parameter(self) -> Any:
        """Lines become `Linear` or `Logistic`, on which queries can be exact."""
        if not self.curves:
            return self.from_terms(np.ones((1, 1)))[0].tolist()
        if self.link not in ("identity", "logit") or any(
            c.labels or c.knots or c.levels for c in self.curves
        ):
            return OnColumns([curve.name for curve in self.curves], self)
        intercept, *slopes = self.coefficients.tolist()
        weights = {c.name: slope / c.scale for c, slope in zip(self.curves, slopes, strict=True)}
        intercept -= sum(weights[curve.name] * curve.centre for curve in self.curves)
        return (Linear if self.link == "identity" else Logistic)(weights, intercept)


@dataclass(frozen=True)
class Product:
    """Each product of one term from each curve."""

    label: str
    curves: tuple[Curve, ...]

    def terms(self, columns: Mapping[str, Array]) -> Array:
        found, *others = (np.array(c.terms(columns[c.name]), float) for c in self.curves)
        for other in others:
            found = (found[:, None] * other).reshape(-1, other.shape[-1])
        return found


@dataclass(frozen=True)
class Terms:
    """A regression's terms: a curve for each parent, and any further `products`."""

    curves: tuple[Curve, ...]
    products: tuple[Product, ...] = ()

    def matrix(self, columns: Sequence[Array], count: int) -> Array:
        plain = matrix_of(self.curves, columns, count)
        named = {curve.name: column for curve, column in zip(self.curves, columns, strict=True)}
        return np.vstack([plain, *(p.terms(named) for p in self.products)])

    def predictor(self, coefficients: Array, link: str) -> Predictor:
        if self.products:
            return _WithProducts(self.curves, coefficients, link, self.products)
        return Predictor(self.curves, coefficients, link)


@dataclass(frozen=True)
class _WithProducts(Predictor):
    products: tuple[Product, ...]

    def __call__(self, *columns: Array) -> Array:
        return self.from_terms(Terms(self.curves, self.products).matrix(columns, len(columns[0])))

    def as_parameter(self) -> Any:
        return OnColumns([curve.name for curve in self.curves], self)
