"""Which settings of a mechanism's inputs the rows say nothing about."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from scmsim.learning.fitting.misfit import size_of
from scmsim.learning.fitting.predictor import Product, Terms, columns_of, curve_of
from scmsim.learning.rows import Rows
from scmsim.learning.tables import counts_of
from scmsim.model.domain import Array

#: From a column for each input, how far each unit lacks support, from 0 to 1.
Gap = Callable[..., Array]
#: A prediction with this leverage is as uncertain as one from a quarter of a row.
_MOST_LEVERAGE = 4
_MOST_TERMS, _MARGIN = 300, 0.1


def empty_cells(rows: Rows, known: Sequence[str], others: Sequence[str]) -> Gap:
    """Of discrete variables. The `others` take each of their settings, as often as in the rows."""
    *first, last = [*known, *others]
    counts = counts_of(rows, last, first).reshape(math.prod(rows.shape(known)), -1)
    gaps = (counts == 0) @ (counts.sum(axis=0) / counts.sum())

    def gap(*columns: Array) -> Array:
        cell, is_listed = np.zeros(len(columns[0]), int), np.ones(len(columns[0]), bool)
        for name, column in zip(known, columns, strict=True):
            values = np.array(rows[name].values)
            values = np.arange(len(values)) if rows[name].is_labelled else values
            code = np.searchsorted(values, column).clip(0, len(values) - 1)
            cell, is_listed = cell * len(values) + code, is_listed & (values[code] == column)
        return np.where(is_listed, gaps[cell], 1.0)

    return gap


def far_from_rows(rows: Rows, parents: Sequence[str]) -> Gap:
    """Outside a parent's range, or where curves that differ between arms would rest on no rows."""
    curves = tuple(curve_of(rows[name], bends=not rows[name].values) for name in parents)
    products, room = [], min(_MOST_TERMS, rows.weights.sum() / 20) - sum(map(size_of, curves))
    for arm in (curve for curve in curves if rows[curve.name].values):
        for other in curves:
            is_new = not rows[other.name].values or other.name > arm.name
            if is_new and (size := size_of(arm) * size_of(other)) <= max(room, 6):
                products.append(Product("", (arm, other)))
                room -= size
    terms, seen = Terms(curves, tuple(products)), columns_of(rows, parents)
    matrix = terms.matrix(seen, len(rows.weights))
    sizes, axes = np.linalg.eigh((matrix * rows.weights) @ matrix.T)
    whitening = axes.T / np.sqrt(sizes.clip(1e-11 * sizes.max()))[:, None]

    is_apart = _apart(rows, [name for name in parents if not rows[name].values])

    def gap(*columns: Array) -> Array:
        leverage = ((whitening @ terms.matrix(columns, len(columns[0]))) ** 2).sum(axis=0)
        far = (leverage > _MOST_LEVERAGE) | is_apart(dict(zip(parents, columns, strict=True)))
        for column, own in zip(columns, seen, strict=True):
            far |= abs(column - (own.max() + own.min()) / 2) > (0.5 + _MARGIN) * np.ptp(own)
        return np.asarray(far, float)

    return gap


def _apart(rows: Rows, reals: Sequence[str]) -> Callable[[Mapping[str, Array]], Array]:
    """In a wide gap between a parent's values, or off the line that several keep to."""
    if not reals:
        return lambda _: np.zeros(1, bool)
    seen = np.array([rows[name].column for name in reals], float)
    centre, ordered = seen.mean(axis=1, keepdims=True), np.sort(seen)
    sizes, axes = np.linalg.eigh(
        np.atleast_2d(np.corrcoef(seen)) if np.ptp(seen, axis=1).all() else np.eye(len(reals))
    )
    whitening = axes.T / np.sqrt(sizes.clip(1e-11))[:, None] / seen.std(axis=1).clip(1e-300)
    farthest = np.linalg.norm(whitening @ (seen - centre), axis=0).max()

    def is_apart(columns: Mapping[str, Array]) -> Array:
        asked = np.array([columns[name] for name in reals], float)
        far = np.linalg.norm(whitening @ (asked - centre), axis=0) > (1 + 2.5 * _MARGIN) * farthest
        for column, own in zip(asked, ordered, strict=True):
            above = np.searchsorted(own, column).clip(1, len(own) - 1)
            far |= np.minimum(column - own[above - 1], own[above] - column) > _MARGIN * np.ptp(own)
        return np.asarray(far)

    return is_apart
