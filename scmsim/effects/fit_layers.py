"""Sparse fits as the layers of a network. Certificates take time by the unit, so few are kept."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import scipy
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path

from scmsim.effects.atoms import Atoms
from scmsim.effects.network import IDENTITY, SIGMOID, SQUARE, Layer, outputs
from scmsim.effects.terms import SparseFit
from scmsim.model.domain import Array

_MOST_SQUARES, _MOST_STEPS = 40, 200
_ROWS_FOR_SCALES = 5000
# The share of a fit's variance that may be lost with the units that are left out.
_NEGLIGIBLE = 1e-4


def as_layers(atoms: Atoms, x: Array, fits: Sequence[SparseFit]) -> list[Layer]:
    """Layers with an output for each fit. A quadratic form in the atoms is a sum of squares."""
    parts, blocks = list[Layer](), []
    for fit in fits:
        own, coefficients = zip(*_parts(atoms, fit), strict=True)
        parts += own
        blocks.append(np.concatenate(coefficients)[:, None])
    weight, bias, kinds = _side_by_side(parts)
    layers = [atoms.layer(), Layer(weight, bias - atoms.means @ weight, kinds)]
    mix = scipy.linalg.block_diag(*blocks)
    rows = slice(None, None, 1 + len(x) // _ROWS_FOR_SCALES)
    gaps = np.array([fit.fitted[rows] for fit in fits]).T - outputs(layers, x[rows]) @ mix
    first = SIGMOID if len(fits) == 3 else IDENTITY
    return [
        *layers,
        Layer(mix, gaps.mean(axis=0), np.array([first, *[IDENTITY] * (len(fits) - 1)])),
    ]


def _parts(atoms: Atoms, fit: SparseFit) -> Iterator[tuple[Layer, Array]]:
    """Units on all the centred atoms, with their coefficients in the fit."""
    linear = np.sum([term.linear for term in fit.terms], axis=0)
    yield Layer(linear[:, None], np.zeros(1), np.full(1, IDENTITY)), np.ones(1)
    directions, sizes = _as_squares(atoms, fit)
    yield Layer(directions, np.zeros(len(sizes)), np.full(len(sizes), SQUARE)), sizes
    if any(term.hidden for term in fit.terms):
        yield _hidden_units(atoms, fit)


def _as_squares(atoms: Atoms, fit: SparseFit) -> tuple[Array, Array]:
    """Directions of unit variance, and their squares' coefficients, but for negligible ones."""
    used = np.unique(np.concatenate([term.paired for term in fit.terms]))
    form = np.zeros((len(used), len(used)))
    for term in fit.terms:
        places = np.searchsorted(used, term.paired)
        form[np.ix_(places, places)] += (term.quadratic + term.quadratic.T) / 2
    values = atoms.values[:: 1 + len(atoms.values) // _ROWS_FOR_SCALES, used].astype(float)
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    root = axes * np.sqrt(variances.clip(0))
    sizes, vectors = np.linalg.eigh(root.T @ form @ root)
    order = np.argsort(abs(sizes))
    kept = order[2 * np.cumsum(sizes[order] ** 2) > _NEGLIGIBLE * fit.fitted.var() + 1e-16][
        -_MOST_SQUARES:
    ]
    directions = np.zeros((len(atoms.feature), len(kept)))
    directions[used] = form @ root @ vectors[:, kept] / sizes[kept]
    return directions, sizes[kept]


def _hidden_units(atoms: Atoms, fit: SparseFit) -> tuple[Layer, Array]:
    """A few that stand for them all. The lasso's coefficients sum to no more than theirs did."""
    hidden = [each for term in fit.terms for each in term.hidden]
    layers, coefficients = [], []
    # Terms may share a surface.
    for inputs, layer in {id(units): units for units, _ in hidden}.values():
        coefficients.append(np.sum([own for units, own in hidden if units.layer is layer], axis=0))
        layers.append(layer._replace(weight=np.zeros((len(atoms.feature), len(layer.bias)))))
        layers[-1].weight[inputs] = layer.weight
    whole, full = _side_by_side(layers), np.concatenate(coefficients)
    values = outputs([whole], atoms.values[:: 1 + len(atoms.values) // _ROWS_FOR_SCALES])
    values -= values.mean(axis=0)
    target = values @ full
    size = target.std() or 1.0
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = size * lars_path(values, target / size, method="lasso", max_iter=_MOST_STEPS)[2]
    is_close = (values @ path - target[:, None]).var(axis=0) <= _NEGLIGIBLE * fit.fitted.var()
    found = path[:, is_close.argmax()] if is_close.any() else full
    kept = found != 0
    return Layer(whole.weight[:, kept], whole.bias[kept], whole.kinds[kept]), found[kept]


def _side_by_side(layers: Sequence[Layer]) -> Layer:
    return Layer(*(np.hstack(arrays) for arrays in zip(*layers, strict=True)))
