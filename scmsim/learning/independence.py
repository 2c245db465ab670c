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
#: With smaller expected counts, χ² has too light a tail.
_SPARSE = 10
_BLOCKS = 10


def independences(graph: MixedGraph, among: Sequence[str] | None = None) -> pd.DataFrame:
    """The later one's Markov blanket among the pair's ancestors, as far as the other reaches it."""
    bits, found = BitGraph(graph), []
    above, parents = dict[int, int](), dict[int, int]()
    for bit in members(bits.everything):
        above[bit], parents[bit] = bit, bits.parents(bit)
        for parent in members(parents[bit]):
            above[bit] |= above[parent]
    chosen = bits.everything if among is None else bits.of(among)
    for first, second in itertools.combinations(members(chosen), 2):
        if first & parents[second]:
            continue
        ancestors = above[first] | above[second]
        district = bits.district(second, ancestors)
        given = (district | bits.parents(district)) & ~second
        if given & first:
            continue
        # A directed path that meets no other member shows that one is needed, without a search.
        if not all(above[b] & first and above[b] & given == b for b in members(given)):
            given = bits.moral_neighbours(first, given, ancestors)
        found.append((*bits.names(first | second), tuple(bits.names(given))))
    return pd.DataFrame(found, columns=["first", "second", "given"])


def tested(claims: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    rows = rows.as_counts()
    results = [p_value_of(rows, first, second, given) for first, second, given in claims.to_numpy()]
    table = claims.join(
        pd.DataFrame(results, columns=["test", "p_value"]).astype({"p_value": float})
    )
    ranked = table["p_value"].dropna().sort_values()
    table["adjusted_p_value"] = (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
    return table


def p_value_of(rows: Rows, one: str, other: str, given: Sequence[str]) -> tuple[str, float]:
    """With the name of the test that gave it."""
    first, second = rows[one], rows[other]
    discrete = [rows[name].column for name in given if rows[name].values]
    stratum = joint_codes(discrete) if discrete else np.zeros(len(rows.weights), int)
    cells = (stratum.max() + 1) * len(first.values) * len(second.values)
    if len(discrete) == len(given) and 0 < cells <= _MOST_CELLS:
        cell = (stratum * len(first.values) + first.column) * len(second.values) + second.column
        counts = np.bincount(cell, rows.weights, cells).reshape(
            -1, len(first.values), len(second.values)
        )
        counts = counts[counts.sum(axis=(1, 2)) > 3]
        p_value, expected = _pearson(counts), _expected(counts)
        is_sparse = ((expected > 0) & (expected < _SPARSE)).any() and counts.sum() < 1e9
        if is_sparse and p_value < 0.2:
            return "permutation", _permuted(counts.round().astype(np.int64))
        return "chi-square", p_value
    return "residual covariance", _residual_covariance(rows, first, second, given)


def _expected(counts: Array) -> Array:
    total = counts.sum(axis=(1, 2), keepdims=True).clip(1)
    return np.asarray(counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True) / total)


def _permuted(counts: Array) -> float:
    """The likelihood ratio statistic, among random tables with each stratum's own margins."""
    generator, draws = np.random.default_rng(0), int(np.clip(2e6 / counts.size, 100, 2000))
    unplaced, drawn = np.tile(counts.sum(axis=1), (draws, 1, 1)), np.zeros(draws)
    for total in counts.sum(axis=2).T:
        wanted, later = np.tile(total, (draws, 1)), unplaced.sum(axis=2)
        for column in np.moveaxis(unplaced, 2, 0):
            later -= column
            cell = generator.hypergeometric(column, later, wanted)
            drawn += 2 * scipy.special.xlogy(cell, cell).sum(axis=1)
            wanted -= cell
            column -= cell
    statistic = 2 * scipy.special.xlogy(counts, counts).sum()
    beyond = int((drawn >= statistic - 1e-7).sum())
    if beyond >= 10:
        return (beyond + 1) / (draws + 1)
    # Past the draws, a χ² with their mean and variance gives the tail.
    freedom = max(drawn.var() / 2, 1) * (1 + 2 / draws**0.5)
    tail = scipy.special.chdtrc(freedom, max(statistic - drawn.mean() + freedom, 0))
    return max(float(tail), beyond / draws)


def _pearson(counts: Array) -> float:
    """Summed over strata, and referred to its exact mean and variance given the margins.

    Those (Haldane 1940; Dawson 1954) keep it valid in strata that are too sparse for the usual χ².
    """
    n, margins = counts.sum(axis=(1, 2)), (counts.sum(axis=2), counts.sum(axis=1))
    expected = _expected(counts)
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
    fits = [basis @ least_squares(basis.T, side[:, :8], weights) for side in sides]
    left, right = (side[:, :8] - fit for side, fit in zip(sides, fits, strict=True))
    products = (left[:, :, None] * right[:, None]).reshape(len(weights), -1)
    total, robust = weights @ products, products.T @ (products * weights[:, None])
    # The products' own spread collapses where a cell is empty, and that of independent residuals
    # misses a skewed tail. The test takes whichever is the more cautious.
    plain = [_spread_if_independent(left, right, weights, fit[:, 0]) for fit in fits]
    spreads = [*plain, *((each + robust) / 2 for each in plain)]
    if not (first.values and second.values):
        spreads.append(robust)
    freedom = np.linalg.matrix_rank(plain[0] + robust, 1e-12 * count, hermitian=True)
    if not freedom or count < 3 * (basis.shape[1] + freedom):
        return np.nan
    statistic = min(total @ np.linalg.pinv(each, 1e-12, hermitian=True) @ total for each in spreads)
    return float(scipy.special.chdtrc(freedom, statistic * (1 - basis.shape[1] / count)))


def _spread_if_independent(left: Array, right: Array, weights: Array, fitted: Array) -> Array:
    """Of the sum of the residuals' products, were they independent among rows of like fit."""
    edges = np.quantile(fitted.round(9), np.arange(1, _BLOCKS) / _BLOCKS)
    block = np.searchsorted(edges, fitted.round(9))
    spread = np.zeros((left.shape[1] * right.shape[1],) * 2)
    for own in (block == place for place in np.unique(block[weights > 0])):
        squares = (side[own].T @ (side[own] * weights[own, None]) for side in (left, right))
        spread += np.kron(*squares) / weights[own].sum()
    return spread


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
