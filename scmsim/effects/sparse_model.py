"""The default effect model: outcome = m(x) + (treated - its share) × effect(x).

Both functions are sums of terms, fitted in turn. For a binary outcome m is a sigmoid, and the
effect is fitted twice: as a difference of risks, and as m (1 - m) times a difference of log odds.
The two are then weighed by their evidence.

Where the chance of treatment varies, the effect is fitted to the arm less that chance, as in Nie
and Wager's R-learner. An error in m then biases it only in proportion to the error in the chance.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from scmsim.effects.atoms import Atoms
from scmsim.effects.fit_layers import as_layers
from scmsim.effects.network import (
    IDENTITY,
    RELU,
    SQUARE,
    Layer,
    Network,
    layer_of,
)
from scmsim.effects.terms import SparseFit, prognostic, regress
from scmsim.model.domain import Array

# Beside the median patient's. A wider range would hide real effects among the noisy patients.
_WEIGHT_RANGE = 0.2, 2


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
        return [*as_layers(atoms, x, fits), *_to_rates(share, weight)]
    centre, unit = outcome.mean(), outcome.std()
    outcome, effect = (outcome - centre) / unit, effect / unit
    baseline = found = SparseFit(np.zeros(len(x)))
    weights = np.ones(len(x))
    for turn in range(1, rounds + 1):
        fit = partial(regress, atoms, known_noise=False, final=turn == rounds)
        baseline = fit(outcome - arm * effect, weights, baseline, follows_tails=True)
        if turn in (1, rounds):
            weights = _precisions(atoms, outcome - arm * effect - baseline.fitted)
        left = outcome - baseline.fitted - (arm - surprise) * effect
        favoured = prognostic(atoms, baseline, len(x))
        found = fit(left / surprise, weights * surprise**2, found, favoured=favoured)
        effect = found.fitted
    # Weights would tilt the average effect toward that of the patients with little noise.
    shift = surprise @ (left - surprise * effect) / (surprise @ surprise)
    found = replace(found, fitted=effect + shift)
    last = layer_of([(IDENTITY, [unit, unit * (t - share)], centre) for t in (0, 1)])
    return [*as_layers(atoms, x, [baseline, found]), last]


def _precisions(atoms: Atoms, residuals: Array) -> Array:
    """Relative weights. Without them, noisy patients would pass for ones with large effects."""
    squares, even = residuals**2, np.ones(len(residuals))
    # The offset keeps a residual near 0 from counting as an outlier.
    logs = np.log(squares + 0.1 * np.median(squares) + 1e-12)
    fitted = regress(atoms, logs, even, SparseFit(even), False).fitted
    weights = np.exp(np.median(fitted) - fitted).clip(*_WEIGHT_RANGE)
    return np.asarray(weights / weights.mean())


def _fit_rates(
    atoms: Atoms, arm: Array, surprise: Array, outcome: Array, effect: Array, rounds: int
) -> tuple[list[SparseFit], float]:
    """The log odds of m, the effect on each scale, and the weight of that on the log odds."""
    baseline = SparseFit(np.full(len(arm), scipy.special.logit(outcome.mean())))
    least = 0.2 * outcome.var()
    fits = [SparseFit(np.zeros(len(arm)))] * 2
    for turn in range(rounds + 1):
        fit = partial(regress, atoms, known_noise=True, final=turn == rounds)
        mean = scipy.special.expit(baseline.fitted)
        slope = np.maximum(mean * (1 - mean), 0.1 * least)
        working = baseline.fitted + (outcome - arm * effect - mean) / slope
        baseline = fit(working, slope, baseline)
        if turn:
            mean = scipy.special.expit(baseline.fitted)
            slope = np.maximum(mean * (1 - mean), 1e-6)
            # A floor on the variance keeps a few events among low-risk patients from dominating.
            variance = slope + least
            variance *= max(np.mean((outcome - mean - arm * effect) ** 2 / variance), 0.01)
            left = outcome - mean - (arm - surprise) * effect
            favoured = prognostic(atoms, baseline, slope.sum())
            odds, risks = (
                fit(left / lever, lever**2 / variance, start, favoured=favoured)
                for lever, start in zip((surprise * slope, surprise), fits, strict=True)
            )
            weight = float(scipy.special.expit((odds.evidence - risks.evidence) / 2))
            fits, effect = [odds, risks], weight * slope * odds.fitted + (1 - weight) * risks.fitted
    return [baseline, odds, risks], weight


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
