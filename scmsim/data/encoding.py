"""The one encoder: covariates as the terms of a regression, in some basis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmsim.data.trial import Covariate
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

MOST_TERMS = 500
_SKEWED = 2
_ROWS_A_LEVEL, _FEWEST_LEVELS, _MOST_LEVELS = 100, 5, 30


class Basis(NamedTuple):
    """By default a number is a line, and each label but the first has a term."""

    #: A number with at most so many values has a term for each, since they may be codes.
    levels: int = 0
    #: The quantiles at which a line bends.
    bends: tuple[float, ...] = ()
    #: Whether a number has its square too and, if it is a skewed amount, its logarithm.
    square: bool = False
    every_label: bool = False

    @classmethod
    def spline(cls, knots: int) -> "Basis":
        return cls(bends=tuple(np.arange(1, knots + 1) / (knots + 1)))


@dataclass(frozen=True)
class Curve:
    """One covariate's terms, which can be worked out for new rows too.

    Between the numbers in `levels` it is straight. A missing number stands at `fill`.
    """

    name: str
    labels: int = 0
    centre: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()
    levels: tuple[Any, ...] = ()
    square: bool = False
    #: If it has a logarithm, the least value that this is taken of.
    floor: float | None = None
    every_label: bool = False
    has_gaps: bool = False
    fill: float = 0.0

    @classmethod
    def of(cls, name: str, covariate: Covariate, basis: Basis) -> "Curve":
        known = covariate.values[~covariate.missing]
        curve = cls(name, has_gaps=len(known) < len(covariate.values))
        if covariate.labelled:
            return replace(curve, labels=len(covariate.labels), every_label=basis.every_label)
        if not len(known):
            return curve
        if basis.levels and len(distinct := np.unique(known)) <= basis.levels:
            return replace(curve, levels=tuple(distinct.tolist()), fill=distinct[0])
        centre, scale = float(known.mean()), float(known.std()) or 1.0
        curve = replace(curve, centre=centre, scale=scale, square=basis.square, fill=centre)
        if (
            basis.square
            and known.min() >= 0
            and np.mean((known - centre) ** 3) > _SKEWED * scale**3
        ):
            curve = replace(curve, floor=known[known > 0].min())
        if not basis.bends:
            return curve
        knots = np.unique(np.quantile(known, basis.bends, method="nearest"))
        return replace(
            curve, knots=tuple(knots[(knots > known.min()) & (knots < known.max())].tolist())
        )

    def terms(self, column: Array) -> list[Array]:
        """Of labels' codes, with -1 where one is missing, or of numbers, with NaN."""
        return [term for _, term in self.named_terms(column, range(self.labels))]

    def named_terms(self, column: Array, labels: Any) -> Iterator[tuple[str, Array]]:
        name, gaps = self.name, None
        if self.has_gaps:
            gaps = column < 0 if self.labels else np.isnan(column)
            column = column if self.labels else np.where(gaps, self.fill, column)
        if self.labels:
            for code in range(0 if self.every_label else 1, self.labels):
                yield f"{name} = {labels[code]}", column == code
        elif self.levels:
            place = np.interp(column, self.levels, range(len(self.levels)))
            for code, level in enumerate(self.levels[1:], 1):
                yield f"{name} = {level:g}", np.maximum(1 - abs(place - code), 0)
        else:
            yield name, (line := (column - self.centre) / self.scale)
            for knot in self.knots:
                yield f"{name} over {knot:g}", (column - knot).clip(0) / self.scale
            if self.square:
                yield f"{name}²", line**2
            if self.floor:
                yield f"log {name}", np.log(column.clip(self.floor) / self.centre)
        if gaps is not None:
            yield f"{name} is missing", gaps


def adjusting_basis(rows: int) -> Basis:
    """That of every doubly robust estimate."""
    return Basis(int(np.clip(rows // _ROWS_A_LEVEL, _FEWEST_LEVELS, _MOST_LEVELS)), square=True)


def terms_of(covariates: Mapping[str, Covariate], rows: int) -> pd.DataFrame:
    """What a doubly robust estimate adjusts for."""
    terms: dict[str, Array] = {}
    for name, covariate in covariates.items():
        curve = Curve.of(name, covariate, adjusting_basis(rows))
        terms.update(curve.named_terms(covariate.values, covariate.labels))
        if len(terms) > MOST_TERMS:
            raise ScmsimError(
                f"With {name!r} there are over {MOST_TERMS} terms to adjust for. Name fewer "
                "columns, or group their labels."
            )
    return pd.DataFrame(terms, range(rows), dtype=float)


def encode(covariate: Covariate, basis: Basis) -> list[Array]:
    return Curve.of("", covariate, basis).terms(covariate.values)
