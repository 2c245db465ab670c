"""The default effect model: outcome = m(x) + (treated - its share) × effect(x).

Both functions are sums of terms, fitted in turn. For a binary outcome m is a sigmoid, and the
effect is fitted twice: as a difference of risks, and as m (1 - m) times a difference of log odds.
The two are then weighed by their evidence.

Where the chance of treatment varies, the effect is fitted to the arm less that chance, as in Nie
and Wager's R-learner. An error in m then biases it only in proportion to the error in the chance.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from scmsim.effects.atoms import Atoms
from scmsim.effects.network import (
    IDENTITY,
    RELU,
    SIGMOID,
    SQUARE,
    Layer,
    Network,
    layer_of,
    outputs,
)
from scmsim.effects.terms import SparseFit, regress
from scmsim.model.domain import Array

_MOST_SQUARES = 40
_ROWS_FOR_SCALES = 5000


def fit_sparse(
    x: Array, treated: Array, outcome: Array, binary: bool, chance: Array | None = None
) -> Network:
    atoms, share = Atoms(x), float(treated.mean())
    means = np.array([outcome[treated == arm].mean() for arm in (0, 1)])
    if not len(atoms.feature) or not np.ptp(outcome):
        return [Layer(np.zeros((x.shape[1], 2)), means, np.full(2, IDENTITY))]
    effect, arm = means[1] - means[0], treated - share
    surprise, rounds = arm, 2
    if chance is not None:
        surprise, rounds = treated - chance, 4
        effect = surprise @ outcome / (surprise @ arm)
    if binary:
        fits, weight = _fit_rates(atoms, arm, surprise, outcome, effect, rounds)
        return [*_functions(atoms, x, fits), *_to_rates(share, weight)]
    centre, unit = outcome.mean(), outcome.std()
    outcome, effect = (outcome - centre) / unit, effect / unit
    baseline = found = SparseFit(np.zeros(len(x)))
    for _ in range(rounds):
        baseline = regress(atoms, outcome - arm * effect, np.ones(len(x)), baseline, False)
        left = outcome - baseline.fitted - (arm - surprise) * effect
        found = regress(atoms, left / surprise, surprise**2, found, False)
        effect = found.fitted
    last = layer_of([(IDENTITY, [unit, unit * (t - share)], centre) for t in (0, 1)])
    return [*_functions(atoms, x, [baseline, found]), last]


def _fit_rates(
    atoms: Atoms, arm: Array, surprise: Array, outcome: Array, effect: Array, rounds: int
) -> tuple[list[SparseFit], float]:
    """The log odds of m, the effect on each scale, and the weight of that on the log odds."""
    baseline = SparseFit(np.full(len(arm), scipy.special.logit(outcome.mean())))
    least = 0.2 * outcome.var()
    fits = [SparseFit(np.zeros(len(arm)))] * 2
    for last_rounds in (False, *[True] * rounds):
        mean = scipy.special.expit(baseline.fitted)
        slope = np.maximum(mean * (1 - mean), 0.1 * least)
        working = baseline.fitted + (outcome - arm * effect - mean) / slope
        baseline = regress(atoms, working, slope, baseline, True)
        if last_rounds:
            mean = scipy.special.expit(baseline.fitted)
            slope = np.maximum(mean * (1 - mean), 1e-6)
            # A floor on the variance keeps a few events among low-risk patients from dominating.
            variance = slope + least
            variance *= max(np.mean((outcome - mean - arm * effect) ** 2 / variance), 0.01)
            left = outcome - mean - (arm - surprise) * effect
            odds, risks = (
                regress(atoms, left / lever, lever**2 / variance, fit, True)
                for lever, fit in zip((surprise * slope, surprise), fits, strict=True)
            )
            weight = float(scipy.special.expit((odds.evidence - risks.evidence) / 2))
            fits, effect = [odds, risks], weight * slope * odds.fitted + (1 - weight) * risks.fitted
    return [baseline, odds, risks], weight


def _functions(atoms: Atoms, x: Array, fits: Sequence[SparseFit]) -> list[Layer]:
    """Layers with an output for each fit. A quadratic form in the atoms is a sum of squares."""
    columns, kinds, blocks = [], [], []
    for fit in fits:
        directions, sizes = _as_squares(atoms, fit)
        columns += [sum(term.linear for term in fit.terms), *directions.T]
        kinds += [IDENTITY, *[SQUARE] * len(sizes)]
        blocks.append(np.append(1.0, sizes)[:, None])
    weight = np.array(columns).T
    layers = [atoms.layer(), Layer(weight, -atoms.means @ weight, np.array(kinds))]
    mix = scipy.linalg.block_diag(*blocks)
    rows = slice(None, None, 1 + len(x) // _ROWS_FOR_SCALES)
    gaps = np.array([fit.fitted[rows] for fit in fits]).T - outputs(layers, x[rows]) @ mix
    first = SIGMOID if len(fits) == 3 else IDENTITY
    return [
        *layers,
        Layer(mix, gaps.mean(axis=0), np.array([first, *[IDENTITY] * (len(fits) - 1)])),
    ]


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
    kept = order[2 * np.cumsum(sizes[order] ** 2) > 1e-4 * fit.fitted.var() + 1e-16][
        -_MOST_SQUARES:
    ]
    directions = np.zeros((len(atoms.feature), len(kept)))
    directions[used] = form @ root @ vectors[:, kept] / sizes[kept]
    return directions, sizes[kept]


def _to_rates(share: float, weight: float) -> list[Layer]:
    """From (m, h, r) to m + (t - share) (weight m (1 - m) h + (1 - weight) r), kept within [0, 1].

    With v = m - m², the product v h is 2 ((v + h / 8)² - (v - h / 8)²).
    """
    m, h, r = np.eye(3)
    with_square = layer_of([(IDENTITY, m, 0), (SQUARE, m, 0), (IDENTITY, h, 0), (IDENTITY, r, 0)])
    m, squared, h, r = np.eye(4)
    squares = [(SQUARE, m - squared + sign * h / 8, 0) for sign in (1, -1)]
    with_product = layer_of([(IDENTITY, m, 0), *squares, (IDENTITY, r, 0)])
    effect = np.array([0, 2 * weight, -2 * weight, 1 - weight])
    ramps = layer_of([(RELU, m + (t - share) * effect, -end) for t in (0, 1) for end in (0, 1)])
    rates = layer_of([(IDENTITY, [1, -1, 0, 0], 0), (IDENTITY, [0, 0, 1, -1], 0)])
    return [with_square, with_product, ramps, rates]
