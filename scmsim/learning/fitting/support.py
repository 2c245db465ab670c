"""Which settings of a mechanism's inputs the rows say nothing about."""

import math
from collections.abc import Callable, Sequence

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

    def gap(*columns: Array) -> Array:
        leverage = ((whitening @ terms.matrix(columns, len(columns[0]))) ** 2).sum(axis=0)
        far = leverage > _MOST_LEVERAGE
        for column, own in zip(columns, seen, strict=True):
            far |= abs(column - (own.max() + own.min()) / 2) > (0.5 + _MARGIN) * np.ptp(own)
        return np.asarray(far, float)

    return gap
