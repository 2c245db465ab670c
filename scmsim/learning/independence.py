"""The conditional independences that a graph implies, and tests of them on a table."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import scipy

from scmsim.data.covariates import joint_codes
from scmsim.data.encoding import Basis, encode
from scmsim.data.regression import least_squares
from scmsim.data.trial import Covariate
from scmsim.learning.bit_graph import BitGraph, members
from scmsim.learning.rows import Rows, VariableColumn
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph

_MOST_CELLS = 2**24


def independences(graph: MixedGraph) -> pd.DataFrame:
    """If anything separates two variables, their ancestors do, and those are then thinned."""
    bits, found = BitGraph(graph), []
    for first, second in itertools.combinations(members(bits.everything), 2):
        district = bits.district(
            second, ancestors := bits.ancestors(first | second, bits.everything)
        )
        given = (district | bits.parents(district)) & ancestors & ~second
        if given & first:
            given = ancestors & ~first & ~second
        if bits.separated(first, second, given):
            for bit in members(given):
                given ^= bit * bits.separated(first, second, given ^ bit)
            found.append((*bits.names(first | second), tuple(bits.names(given))))
    return pd.DataFrame(found, columns=["first", "second", "given"])


def tested(claims: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    results = [
        _test(rows, rows[first], rows[second], given) for first, second, given in claims.to_numpy()
    ]
    table = claims.join(
        pd.DataFrame(results, columns=["test", "p_value"]).astype({"p_value": float})
    )
    ranked = table["p_value"].dropna().sort_values()
    table["adjusted_p_value"] = (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
    return table


def _test(
    rows: Rows, first: VariableColumn, second: VariableColumn, given: Sequence[str]
) -> tuple[str, float]:
    discrete = [rows[name].column for name in given if rows[name].values]
    stratum = joint_codes(discrete) if discrete else np.zeros(len(rows.weights), int)
    cells = (stratum.max() + 1) * len(first.values) * len(second.values)
    if len(discrete) == len(given) and 0 < cells <= _MOST_CELLS:
        cell = (stratum * len(first.values) + first.column) * len(second.values) + second.column
        counts = np.bincount(cell, rows.weights, cells).reshape(
            -1, len(first.values), len(second.values)
        )
        return "chi-square", _pearson(counts[counts.sum(axis=(1, 2)) > 3])
    return "residual covariance", _residual_covariance(rows, first, second, given)


def _pearson(counts: Array) -> float:
    """Summed over strata, and referred to its exact mean and variance given the margins.

    Those (Haldane 1940; Dawson 1954) keep it valid in strata that are too sparse for the usual χ².
    """
    n, margins = counts.sum(axis=(1, 2)), (counts.sum(axis=2), counts.sum(axis=1))
    expected = margins[0][:, :, None] * margins[1][:, None] / n[:, None, None]
    statistic = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
    sizes = [(margin > 0).sum(axis=1) for margin in margins]
    even = [(size - 1) * (n - size) / (n - 1) for size in sizes]
    uneven = [
        (n * ((m > 0) / m.clip(1)).sum(axis=1) - size**2) / (n - 2)
        for m, size in zip(margins, sizes, strict=True)
    ]
    mean = (n / (n - 1) * (sizes[0] - 1) * (sizes[1] - 1)).sum()
    variance = (
        2 * n / (n - 3) * (even[0] - uneven[0]) * (even[1] - uneven[1])
        + n**2 / (n - 1) * uneven[0] * uneven[1]
    ).sum()
    if not (mean > 0 and variance > 1e-9):
        return np.nan
    return float(scipy.special.gammaincc(mean**2 / variance, statistic * mean / variance))


def _residual_covariance(
    rows: Rows, first: VariableColumn, second: VariableColumn, given: Sequence[str]
) -> float:
    """Shah and Peters 2020, with additive splines of the conditions and their pairwise products."""
    weights, count = rows.weights, rows.weights.sum()
    knots = int(np.clip(count**0.25 - 1, 1, 9))
    conditions = [rows[name] for name in given]
    terms = [np.ones((len(weights), 1)), *(_spline(each, knots) for each in conditions)]
    terms += [a[:, :1] * b[:, :1] for a, b in itertools.combinations(terms[1:7], 2)]
    terms += [_spline(other, knots) for each in conditions for other in _other_forms(each)]
    basis, sides = np.hstack(terms), [_spline(first, 1), _spline(second, 1)]
    left, right = (side - basis @ least_squares(basis.T, side, weights) for side in sides)
    products = (left[:, :8, None] * right[:, None, :8]).reshape(len(weights), -1)
    total, spread = weights @ products, products.T @ (products * weights[:, None])
    freedom = np.linalg.matrix_rank(spread, 1e-12 * count, hermitian=True)
    if not freedom or count < 3 * (basis.shape[1] + freedom):
        return np.nan
    statistic = total @ np.linalg.pinv(spread, 1e-12, hermitian=True) @ total
    return float(scipy.special.chdtrc(freedom, statistic * (1 - basis.shape[1] / count)))


def _spline(variable: VariableColumn, knots: int) -> Array:
    """Indicators of its values, or a line that bends at some of its quantiles."""
    labels = range(max(len(variable.values), 2))
    covariate = Covariate(variable.column, bool(variable.values), labels)
    return np.column_stack(encode(covariate, Basis.spline(knots))).astype(float)


def _other_forms(condition: VariableColumn) -> Iterator[VariableColumn]:
    """A few bends cannot follow codes, nor a skewed amount that acts through its logarithm."""
    if (coded := condition.by_value()) is not condition:
        yield coded
    elif not condition.values and abs(scipy.stats.skew(condition.column)) > 1:
        ranks = scipy.stats.rankdata(condition.column)
        yield VariableColumn(condition.name, scipy.special.ndtri(ranks / (len(ranks) + 1)))
