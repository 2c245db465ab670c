"""Candidates that no product of two atoms can express: smooth surfaces, and boxes of three sides.

Both are hidden units on the atoms. There are too many to list, so only promising ones are tried,
and each has the prior weight that it would have in the whole list.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.effects.atoms import Atoms
from scmsim.effects.network import RELU, SIGMOID, Layer
from scmsim.effects.products import FEWEST_PATIENTS, Products
from scmsim.effects.ridge import Ridge
from scmsim.model.domain import Array

_UNITS, _MOST_FEATURES, _MOST_VALUES = 64, 6, 10**8
# A surface is either nearly a plane, or bends within a standard deviation.
_STEEPNESSES = 0.6, 2.5
_PRIMES = 2, 3, 5, 7, 11, 13, 17
_PAIRS, _BOXES = 12, 48


class HiddenUnits(NamedTuple):
    """`layer` takes the atoms `inputs`, centred, and its units are of one kind."""

    inputs: Array
    layer: Layer

    def values(self, atoms: Atoms, weights: Array) -> Array:
        """Less their weighted means."""
        weight, bias = (part.astype(np.float32) for part in self.layer[:2])
        values = atoms.values[:, self.inputs] @ weight + bias
        # Less a constant, that is the sigmoid, and several times as fast.
        values = np.tanh(values / 2) / 2 if SIGMOID in self.layer.kinds else values.clip(0)
        return np.asarray(values - (weights / weights.sum()).astype(np.float32) @ values)


class Proposal(NamedTuple):
    """`score` is the log of its share of its family's prior, times its Bayes factor.

    `usage` is the chance, within the proposal, that it involves each feature.
    """

    score: float
    units: HiddenUnits
    values: Array
    coefficients: Array
    usage: Array


class Surfaces:
    """Sigmoids of a few features, whose sum approaches Neal's Gaussian process (1996).

    `importances` ranks the features. On 0/1 features, a surface spans all their interactions.
    """

    def __init__(self, atoms: Atoms, weights: Array, scatter: Array, importances: Array) -> None:
        lines = np.array(atoms.lines)
        ranked = lines[np.argsort(-importances[atoms.feature[lines]], kind="stable")]
        subsets = [list(few) for size in (1, 2, 3) for few in combinations(ranked[:3], size)]
        subsets += [list(ranked[:size]) for size in range(4, min(len(lines), _MOST_FEATURES) + 1)]
        kinds = list(product(map(np.array, subsets), _STEEPNESSES))
        count = int(np.clip(_MOST_VALUES // (len(weights) * len(kinds)), 1, _UNITS))
        self._feature, self._surfaces = atoms.feature, []
        for inputs, steepness in kinds:
            units = _sigmoids(atoms, inputs, steepness, count)
            values = units.values(atoms, weights)
            share = 0.5 ** len(inputs) / (math.comb(len(lines), len(inputs)) * len(_STEEPNESSES))
            ridge = Ridge(values, weights, scatter, np.eye(count))
            self._surfaces.append((share, units, values, ridge))

    def proposals(self, weighted: Array, noise: float, favour: Array) -> Iterator[Proposal]:
        for share, units, values, ridge in self._surfaces:
            score, coefficients = ridge.posterior(weighted.astype(np.float32) @ values, noise)
            features = self._feature[units.inputs]
            score += np.log(share * favour[features].prod())
            usage = np.bincount(features, minlength=len(favour))
            yield Proposal(score, units, values, coefficients, usage)


def _sigmoids(atoms: Atoms, inputs: Array, steepness: float, count: int) -> HiddenUnits:
    """Their normal slopes and shifts come from a Kronecker sequence, so a fit has no randomness."""
    steps = np.sqrt(_PRIMES[: len(inputs) + 1])[:, None]
    shifts, *slopes = steepness * scipy.special.ndtri(steps * np.arange(1, count + 1) % 1)
    scales = np.sqrt(len(inputs)) * atoms.values[:, inputs].std(axis=0, dtype=float)
    return HiddenUnits(
        inputs, Layer(slopes / scales[:, None], 0.8 * shifts, np.full(count, SIGMOID))
    )


class Boxes:
    """The likeliest boxes of two sides, each narrowed by a third: max(a + b + c - 2, 0)."""

    def __init__(self, atoms: Atoms, products: Products, weights: Array, scatter: Array) -> None:
        """`scatter` replaces the weights where the noise is larger than they say."""
        self._scatter = scatter
        self._atoms, self._products, self._weights = atoms, products, weights
        self._feature = np.tile(atoms.feature[products.chosen], 2)
        self._share = 1 / np.bincount(self._feature)[self._feature] / len(set(self._feature))

    def proposals(
        self, weighted: Array, noise: float, favour: Array, paired_squares: Array
    ) -> Iterator[Proposal]:
        """`paired_squares` are the products' squared z scores."""
        sides, weights = self._promising(weighted, paired_squares), self._weights
        if not sides.size:
            return
        units = self._units(sides)
        values = units.values(self._atoms, weights)
        sums, (spread, robust) = weighted @ values, np.stack([weights, self._scatter]) @ values**2
        spread[spread < FEWEST_PATIENTS * weights.mean() / 2] = np.inf
        squares = sums**2 / (noise * np.maximum(spread, robust))
        shrink, features = 1 - 1 / max(squares.max(), 9), self._feature[sides]
        # Three sides can be named in six orders.
        prior = 6 * (self._share[sides] * favour[features]).prod(axis=0)
        scores = np.log(prior) + 0.5 * (shrink * squares + np.log(1 - shrink))
        chances = scipy.special.softmax(scores)
        usage = np.bincount(features.ravel(), np.tile(chances, 3), len(favour))
        score = float(scipy.special.logsumexp(scores))
        yield Proposal(score, units, values, chances * shrink * sums / spread, usage)

    def _promising(self, weighted: Array, paired_squares: Array) -> Array:
        """[3, box] Sides count the chosen atoms, and then their complements."""
        centred, means = self._products.values, self._atoms.means[self._products.chosen]
        first, second = _largest(paired_squares[:2, :, :2].reshape(2 * len(means), -1), _PAIRS)
        offsets = np.concatenate([means, 1 - means]).astype(np.float32)
        signs = np.repeat(np.array([1, -1], np.float32), len(means))
        both = np.stack([first, second])
        pairs = (offsets[both] + signs[both] * centred[:, both % len(means)]).prod(axis=1)

        def moments(rows: Array, power: int) -> Array:
            """Each column of `rows`, summed against each side to that power."""
            rows = rows.astype(np.float32)
            plain, linear = rows.sum(axis=0)[:, None], signs * np.tile(rows.T @ centred, 2)
            if power == 1:
                return np.asarray(offsets * plain + linear)
            quadratic = np.tile(rows.T @ centred**2, 2)
            return np.asarray(offsets**2 * plain + 2 * offsets * linear + quadratic)

        weights = self._weights[:, None]
        spread = moments(weights * pairs**2, 2) - moments(weights * pairs, 1) ** 2 / weights.sum()
        feature = self._feature
        usable = (feature != feature[first, None]) & (feature != feature[second, None])
        usable &= spread > FEWEST_PATIENTS * weights.mean()
        squares = moments(weighted[:, None] * pairs, 1) ** 2 / np.where(usable, spread, np.inf)
        pair, third = _largest(squares, _BOXES)
        return np.unique(np.sort([first[pair], second[pair], third], axis=0), axis=1)

    def _units(self, sides: Array) -> HiddenUnits:
        is_complement, places = np.divmod(sides, len(self._products.chosen))
        inputs, rows = np.unique(self._products.chosen[places], return_inverse=True)
        weight = np.zeros((len(inputs), sides.shape[1]))
        np.add.at(weight, (rows, np.arange(sides.shape[1])), 1 - 2 * is_complement)
        bias = self._atoms.means[inputs] @ weight + is_complement.sum(axis=0) - 2
        return HiddenUnits(inputs, Layer(weight, bias, np.full(len(bias), RELU)))


def _largest(scores: Array, most: int) -> Sequence[Array]:
    """The indices of at most so many scores, all over half the best."""
    places = np.flatnonzero(scores > scores.max(initial=0) / 2)
    return np.unravel_index(places[np.argsort(-scores.flat[places])[:most]], scores.shape)
