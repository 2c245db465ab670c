"""Tests of what a fitted mechanism misses: further terms, a shape of noise, or anything local."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.data.covariates import MOST_LEVELS
from scmsim.data.encoding import Curve
from scmsim.learning.fitting.predictor import Product, columns_of, curve_of
from scmsim.learning.rows import Rows
from scmsim.model.domain import Array

_MOST_PAIRED, _MOST_TERMS, _MOST_NEIGHBOURS = 15, 250, 2000
_SHAPE_BINS = np.array([0, 0.005, 0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975, 0.995, 1])


class Residuals(NamedTuple):
    """`information` is each row's weight in the regression that left them."""

    values: Array
    information: Array


class Miss(NamedTuple):
    product: Product
    statistic: float
    freedom: int

    @property
    def p_value(self) -> float:
        return float(scipy.special.chdtrc(self.freedom, self.statistic)) if self.freedom else 1.0


def candidates(rows: Rows, parents: Sequence[str], thorough: bool) -> Iterator[Product]:
    """Curves of one parent, and products of two or three. Only a `thorough` list has fine ones."""
    lines = {name: curve_of(rows[name], bends=False) for name in parents}
    wide = {}
    for name, column in zip(parents, columns_of(rows, parents), strict=True):
        column = np.sort(column)
        values = column[np.append(True, np.diff(column) > 0)]
        if lines[name].labels or lines[name].levels or len(values) <= 2:
            continue
        if len(values) <= min(MOST_LEVELS, rows.weights.sum() / 5):
            by_value = Curve(name, levels=tuple(values.tolist()))
            yield Product(f"each value of {name}", (by_value,))
        if rows[name].values:
            wide[name] = curve_of(rows[name], bends=True)
            continue
        wide[name] = _bent(lines[name], column, 2)
        yield Product(f"{name}²", (replace(lines[name], square=True),))
        for knots in (5, 19) if thorough else (5,):
            yield Product(f"{knots} bends in {name}", (_bent(lines[name], column, knots),))
        if values[0] > 0:
            yield Product(f"log {name}", (replace(lines[name], floor=float(values[0])),))
    paired = parents[:_MOST_PAIRED]
    for count in (2, 3) if thorough and len(paired) <= 6 else (2,):
        for names in itertools.combinations(paired, count):
            yield Product(" × ".join(names), tuple(lines[name] for name in names))
            if thorough and count == 2 and wide.keys() & names:
                curves = tuple(wide.get(name, lines[name]) for name in names)
                yield Product(" × ".join(names) + " with bends", curves)
    # A product with every other parent, where that is all that the pairs leave out.
    if thorough and 3 < len(parents) <= 6:
        yield Product(" × ".join(parents), tuple(lines.values()))


def _bent(line: Curve, ascending: Array, count: int) -> Curve:
    knots = np.unique(ascending[np.arange(1, count + 1) * len(ascending) // (count + 1)])
    return replace(line, knots=tuple(knots.tolist()))


def size_of(curve: Curve) -> int:
    return len(curve.terms(np.ones(1)))


def misses(
    rows: Rows,
    products: Sequence[Product],
    matrix: Array,
    residuals: Sequence[Residuals],
    room: float,
) -> list[Miss]:
    """A score test of each product that has `room`, beside the terms of the matrix."""
    names = list({curve.name for product in products for curve in product.curves})
    columns = dict(zip(names, columns_of(rows, names), strict=True))
    tests = [_ScoreTest(rows, matrix, each) for each in residuals]
    found = []
    for product in products:
        if 0 < math.prod(map(size_of, product.curves)) <= min(room, _MOST_TERMS):
            block = product.terms(columns)
            statistic, freedom = np.sum([test.of(block) for test in tests], axis=0)
            found.append(Miss(product, statistic, int(freedom)))
    return found


class _ScoreTest:
    """Each variance is the mean of the robust and the plain one: either alone can be too small."""

    def __init__(self, rows: Rows, matrix: Array, residuals: Residuals) -> None:
        values, information = residuals
        self._matrix, self._scores = matrix, values * rows.weights
        weighted = matrix * (information * rows.weights)
        self._solver = np.linalg.pinv(weighted @ matrix.T, 1e-12, hermitian=True) @ weighted
        self._sds = np.sqrt((values**2 + information) / 2 * variance_weights(rows))

    def of(self, block: Array) -> tuple[float, int]:
        whole = float(np.vdot(block, block) / block.size * (self._sds @ self._sds))
        block = block - (block @ self._solver.T) @ self._matrix
        total = block @ self._scores
        block *= self._sds
        sizes, axes = np.linalg.eigh(block @ block.T)
        kept = sizes > 1e-9 * whole
        return float(((total @ axes[:, kept]) ** 2 / sizes[kept]).sum()), int(kept.sum())


def variance_weights(rows: Rows) -> Array:
    return (
        rows.weights if rows.are_counts or rows.is_exact else rows.weights**2 / rows.sizes.clip(1)
    )


def shape_p_value(rows: Rows, ranks: Array) -> float:
    """Of the rows' places in their fitted distributions being uniform, in bins and in the tails."""
    size = rows.weights.sum() ** 2 / variance_weights(rows).sum()
    shares = np.histogram(ranks, _SHAPE_BINS, weights=rows.weights)[0] / rows.weights.sum()
    wanted = np.diff(_SHAPE_BINS)
    by_bins = 2 * size * scipy.special.rel_entr(shares, wanted).sum()
    scores = scipy.special.ndtri(ranks.clip(1e-12, 1 - 1e-12))
    skew = np.average(scores**3 - 3 * scores, weights=rows.weights)
    farthest = 2 * len(ranks) * min(ranks.min(), 1 - ranks.max())
    p_values = scipy.special.chdtrc([len(wanted) - 1, 1], [by_bins, size * skew**2 / 6])
    return 3 * float(min(*p_values, farthest))


def shape_varies(rows: Rows, matrix: Array, ranks: Array, residuals: Residuals) -> bool:
    """Whether the parents say, beyond doubt and materially, which rows lie low or high."""
    scores = residuals.values / np.sqrt(residuals.information.clip(1e-300))
    sizes = abs(scores) / abs(scores).mean() - 1
    for level in (0.1, 0.5, 0.9):
        values = (ranks < level) - np.average(ranks < level, weights=rows.weights)
        # Errors in the fitted mean and spread move rows across the level too.
        below, at, above = np.quantile(scores, [level - 0.05, level, level + 0.05])
        density = 0.1 / max(above - below, 1e-9)
        variance = max(np.var(values + density * (scores + k * at * sizes)) for k in (0, 1))
        variance = 2 * max(variance, level * (1 - level)) - level * (1 - level)
        test = _ScoreTest(rows, matrix[:1], Residuals(values, np.full(len(ranks), variance)))
        statistic, freedom = test.of(matrix[1:_MOST_TERMS])
        is_material = statistic > freedom + 0.01 * rows.weights.sum()
        if is_material and scipy.special.chdtrc(freedom, statistic) < 1e-6:
            return True
    return False


def neighbours_agree(rows: Rows, parents: Sequence[str], residuals: Sequence[Residuals]) -> bool:
    """Whether rows with like parents have like residuals, as they do if any pattern is left."""
    if rows.weights.max() > 1 and (rows.are_counts or rows.is_exact):
        chances = rows.weights / rows.weights.sum()
        if rows.weights.sum() > 10**8:
            counts = np.round(chances * _MOST_NEIGHBOURS).astype(int)
        else:
            whole = np.ceil(rows.weights).astype(int)
            size = min(whole.sum(), _MOST_NEIGHBOURS)
            counts = np.random.default_rng(0).multivariate_hypergeometric(whole, size)
        some = np.arange(len(chances)).repeat(counts)
    else:
        some = np.random.default_rng(0).permutation(len(rows.weights))[:_MOST_NEIGHBOURS]
    places = np.column_stack([rows[name].column[some] for name in parents]).astype(float)
    places /= places.std(axis=0).clip(1e-300)
    # The jitter breaks ties at random, so that the rows' order plays no part.
    places += np.random.default_rng(0).normal(0, 1e-6, places.shape)
    nearest = scipy.spatial.KDTree(places).query(places, 4, eps=1)[1][:, 1:]
    pairs = np.sort([np.arange(len(some)).repeat(3), nearest.ravel()], axis=0)
    first, second = np.divmod(np.unique(pairs[0] * len(some) + pairs[1]), len(some))
    first, second = first[first != second], second[first != second]
    for each in residuals:
        values = each.values[some]
        products = values[first] * values[second]
        variances = each.information[some]
        sd = np.sqrt(max(products @ products, variances[first] @ variances[second], 1))
        if products.sum() > max(5 * sd, 0.03 * len(first) * values.var()):
            return True
    return False


def has_an_atom(rows: Rows, name: str) -> bool:
    """Whether one value, such as a zero or a cap, is far more common than rounding makes any."""
    masses = np.sort(
        np.bincount(np.unique(rows[name].column, return_inverse=True)[1], rows.weights)
    )
    return len(masses) > 1 and bool(masses[-1] > max(0.02 * masses.sum(), 4 * masses[-2], 10))
