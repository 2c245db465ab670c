"""Whether the effect varies at all. The test uses no effect model, so overfitting cannot bias it.

Randomisation gives each patient a score whose mean, given the features, is their effect less the
average. It is tested against each atom, each product of two, all lines together, and the baseline.
"""

import numpy as np
from scipy import special

from scmsim.data.covariates import joint_codes
from scmsim.data.trial import Trial
from scmsim.effects.atoms import Atoms
from scmsim.effects.products import Products
from scmsim.effects.terms import SparseFit, regress


def variation_test(
    x: np.ndarray, treated: np.ndarray, outcome: np.ndarray
) -> tuple[float, np.ndarray]:
    """The p-value, and one for each column of x on its own."""
    atoms, arm, even = Atoms(x), treated - treated.mean(), np.ones(len(x))
    level = outcome - arm * (arm @ outcome) / (arm @ arm)
    if not len(atoms.feature) or level.std() <= 1e-9 * outcome.std():
        return 1.0, np.ones(x.shape[1])
    level = (level - level.mean()) / level.std()
    baseline = regress(atoms, level, even, SparseFit(even), False).fitted
    residual = level - baseline
    scores = arm * (residual - arm * (arm @ residual) / (arm @ arm))
    scores /= scores.std()
    # Swapping arms at random gives the scores this spread, even where one arm shows no event.
    noise = np.sqrt((scores**2 + residual**2 / np.mean(residual**2)) / 2)
    singles = _each(atoms.values, scores, noise)
    by_column = np.array([_combined(singles[atoms.feature == j]) for j in range(x.shape[1])])
    # Products are chosen by the outcomes alone, since choosing by the scores would bias the test.
    products = Products(atoms, even, noise * np.sign(residual + baseline))
    usable = products.prior > 0
    pairs = _p_values(products.sums(scores)[usable] ** 2 / products.variance[usable])
    parts = [
        _combined(by_column[np.unique(atoms.feature)]),
        _combined(pairs, products.prior[usable]),
        _together(atoms.values[:, atoms.lines].astype(float), scores, noise),
        _each(baseline[:, None] - baseline.mean(), scores, noise)[0],
    ]
    return _combined(np.array(parts), np.array([0.4, 0.25, 0.25, 0.1])), by_column


def balance_test(atoms: Atoms, treated: np.ndarray) -> float:
    """The p-value, by the same tests, that the features say nothing of the arm."""
    scores, even = (treated - treated.mean()) / treated.std(), np.ones(len(treated))
    # A rare arm in a few rows is far from normal, and the scores' own spread allows for that.
    noise = np.sqrt((1 + scores**2) / 2)
    products = Products(atoms, even, noise)
    usable = products.prior > 0
    pairs = _p_values(products.sums(scores)[usable] ** 2 / products.variance[usable])
    parts = [
        _combined(_each(atoms.values, scores, noise)),
        _combined(pairs, products.prior[usable]),
        _together(atoms.values[:, atoms.lines].astype(float), scores, noise),
    ]
    return _combined(np.array(parts))


def within_clusters(trial: Trial, rows: np.ndarray) -> np.ndarray:
    """These rows' outcomes less their clusters' means, which would pass for variation."""
    values: np.ndarray = trial.outcomes.rewards[rows]
    if trial.origin.request.cluster is None:
        return values
    cell = joint_codes([trial.unit[rows], trial.arm[rows]])
    return np.asarray(values - (np.bincount(cell, values) / np.bincount(cell))[cell])


def _each(centred: np.ndarray, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
    plain, robust = (np.einsum("i,ia,ia->a", w, centred, centred) for w in (noise**0, noise**2))
    squares = (scores.astype(centred.dtype) @ centred) ** 2 / (np.maximum(plain, robust) + 1e-300)
    return _p_values(squares)


def _p_values(squares: np.ndarray) -> np.ndarray:
    return np.asarray(special.erfc(np.sqrt(squares.astype(float) / 2)))


def _together(centred: np.ndarray, scores: np.ndarray, noise: np.ndarray) -> float:
    sizes, axes = np.linalg.eigh((centred.T * noise**2) @ centred)
    kept = sizes > 1e-6 * sizes.max()
    return float(
        special.chdtrc(kept.sum(), ((scores @ centred @ axes[:, kept]) ** 2 / sizes[kept]).sum())
    )


def _combined(p_values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Liu and Xie's Cauchy combination (2020), which needs no independence."""
    if not len(p_values):
        return 0.5
    cauchy = 1 / np.tan(np.pi * p_values.astype(float).clip(1e-300, 0.99))
    return float(np.arctan2(1, np.average(cauchy, weights=weights)) / np.pi)
