"""A sum of one curve for each parent: a line, a line that bends, or a value for each label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from scmsim.learning.rows import Rows, VariableColumn
from scmsim.model.domain import Array
from scmsim.model.equations import Linear, Logistic, OnColumns

_BENDS = 5


@dataclass(frozen=True)
class Curve:
    """A number is scaled, and bends at the `knots`. Each label but the first has a term.

    So has each of the numbers in `levels`, between which the curve is straight.
    """

    name: str
    labels: int = 0
    centre: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()
    levels: tuple[Any, ...] = ()

    @classmethod
    def of(cls, variable: VariableColumn, bends: bool) -> "Curve":
        if variable.is_labelled:
            return cls(variable.name, len(variable.values))
        if len(variable.values) > 2 and (bends or variable.is_coded):
            return cls(variable.name, levels=variable.values)
        numbers = variable.numbers
        line = cls(variable.name, 0, float(numbers.mean()), float(numbers.std()) or 1.0)
        if not bends:
            return line
        knots = np.unique(np.quantile(numbers, np.linspace(0.05, 0.95, _BENDS), method="nearest"))
        return replace(
            line, knots=tuple(knots[(knots > numbers.min()) & (knots < numbers.max())].tolist())
        )

    def terms(self, column: Array) -> list[Array]:
        if self.labels:
            return [column == code for code in range(1, self.labels)]
        if self.levels:
            return [np.interp(column, self.levels, own) for own in np.eye(len(self.levels))[1:]]
        return [
            (column - self.centre) / self.scale,
            *((column - knot).clip(0) / self.scale for knot in self.knots),
        ]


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
