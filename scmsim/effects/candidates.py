"""One term of a sparse regression: a posterior average over many simple candidates.

A candidate is zero, a line in all features, a curve in one or in all, one atom, or a product of
two, and in a final fit a surface or a box of three. Candidates share one prior weight, so a large
family needs stronger evidence, and noise gets almost none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.effects.atoms import Atoms
from scmsim.effects.hidden_units import Boxes, HiddenUnits, Proposal, Surfaces
from scmsim.effects.products import Products
from scmsim.effects.ridge import Ridge
from scmsim.model.domain import Array

# The prior: nothing; a line in all; curves in all; a curve in one; an atom; a product.
_NOTHING, _LINEAR, _CURVES, _CURVE, _ATOM, _PRODUCT = 0.5, 0.07, 0.03, 0.1, 0.15, 0.15
_SURFACE, _BOX = 0.3, 0.1
# The prior weight of an unused feature, counted in terms that use one.
_OPENNESS = 2.0
# Noise up to so many times the average is let pass. Where the signal is strong, chance differences
# in candidates' noise would otherwise choose between them.
_TOLERANCE = 1.3
_WIDEST_HEAD = 1200


class Term(NamedTuple):
    """`quadratic` is on the atoms `paired`, and `hidden` has units with their coefficients.

    `cost` is its penalty on the log likelihood, and `usage` the chance that it involves each
    feature in particular.
    """

    fitted: Array
    linear: Array
    paired: Array
    quadratic: Array
    hidden: Sequence[tuple[HiddenUnits, Array]]
    cost: float
    chance: float
    usage: Array


class Candidates:
    """`residual` is an earlier fit's. It shows where the noise is large."""

    def __init__(self, atoms: Atoms, weights: Array, residual: Array, response: Array) -> None:
        self._atoms, self._weights = atoms, weights
        self._products, values = (
            Products(atoms, weights, residual, response, _TOLERANCE),
            atoms.values,
        )
        self._mean = values.T @ (weights / weights.sum()).astype(np.float32)
        scatter = (weights * residual) ** 2
        self._spread = self._about_the_mean(weights)
        self._scatter = scatter * weights.sum() / (_TOLERANCE * scatter.sum() or 1)
        self._variance = np.maximum(self._spread, self._about_the_mean(self._scatter))
        share = 1 / np.bincount(atoms.feature)[atoms.feature]
        share[atoms.lines] += share[atoms.lines] < 1
        self._prior = _ATOM * share / share.sum()
        lines = np.array(atoms.lines)
        standardised = np.diag(1 / values[:, lines].std(axis=0, dtype=float))
        groups = [(_LINEAR, lines, standardised)]
        for steps, smooth in atoms.curves:
            rough_or_smooth = np.eye(len(steps)), smooth
            groups += [(_CURVE / 2 / len(atoms.curves), steps, mix) for mix in rough_or_smooth]
        if atoms.curves and sum(len(steps) for steps, _ in atoms.curves) <= _WIDEST_HEAD:
            all_steps, shapes = zip(*atoms.curves, strict=True)
            groups.append((_CURVES, np.concatenate(all_steps), scipy.linalg.block_diag(*shapes)))
        self._groups = [
            (prior, own, Ridge(values[:, own], weights, self._scatter, mix))
            for prior, own, mix in groups
        ]
        self._hidden: tuple[Surfaces, Boxes] | None = None

    def follow_tails(self) -> None:
        """Let a few far values decide on a line. A baseline that missed them would add noise."""
        lines = self._atoms.long_lines
        self._variance[lines] = self._spread[lines]

    def add_hidden_units(self, importances: Array) -> None:
        atoms, weights = self._atoms, self._weights
        boxes = Boxes(atoms, self._products, weights, self._scatter)
        self._hidden = Surfaces(atoms, weights, self._scatter, importances), boxes

    def term(self, residual: Array, noise: float, usage: Array | float) -> Term:
        """Features get more of the prior as they have more `usage` elsewhere."""
        feature, count = self._atoms.feature, self._atoms.feature[-1] + 1
        favour = (1 + count * usage * np.ones(count) / _OPENNESS) / (1 + np.sum(usage) / _OPENNESS)
        weighted, products = self._weights * residual, self._products
        sums = (self._atoms.values.T @ weighted.astype(np.float32)).astype(float)
        paired_sums = products.sums(weighted)
        squares = sums**2 / (noise * self._variance)
        paired_squares = paired_sums**2 / (np.float32(noise) * products.variance)
        # A candidate on one feature has its first and last atoms there.
        places = [feature[own[[0, -1]]] for _, own, _ in self._groups]
        groups = []
        for (prior, own, ridge), (first, last) in zip(self._groups, places, strict=True):
            score, coefficients = ridge.posterior(sums[own], noise)
            groups.append(
                (score + np.log(prior * (favour[first] if first == last else 1)), coefficients)
            )
        proposals = self._proposals(weighted, noise, favour, paired_squares)
        # A single coefficient's prior is as wide as the strongest suggests.
        strongest = float(max(squares.max(), paired_squares.max()))
        shrink = 1 - 1 / max(strongest, 9)
        toll = 0.5 * float(np.log(1 - shrink))
        scores = [score for score, _ in groups] + [proposal.score for proposal in proposals]
        top = max(0.0, toll + 0.5 * shrink * strongest, *scores)
        singles = self._prior * favour[feature] * np.exp(0.5 * shrink * squares + (toll - top))
        pairs = products.prior * np.exp((0.5 * shrink * paired_squares + (toll - top)).clip(-60))
        favours = favour[feature[products.chosen]].astype(np.float32)
        pairs *= np.outer(favours, favours)[:, None]
        wholes = np.exp([score - top for score, _ in groups])
        proposed = np.exp([proposal.score - top for proposal in proposals])
        in_pairs = _PRODUCT * float(pairs.sum())
        nothing = _NOTHING * np.exp(-top)
        total = float(nothing + singles.sum() + in_pairs + wholes.sum() + proposed.sum())
        linear = singles / total * shrink * sums / self._spread
        for (_, own, _), (_, coefficients), whole in zip(self._groups, groups, wholes, strict=True):
            linear[own] += whole / total * coefficients
        used = np.bincount(feature, singles)
        by_atom = pairs.sum(axis=(0, 2))
        np.add.at(used, feature[products.chosen], _PRODUCT * (by_atom + by_atom.T).sum(axis=0))
        for (first, last), whole in zip(places, wholes, strict=True):
            used[first] += whole * (first == last)
        paired, quadratic = products.chosen[:0], np.zeros((0, 0), np.float32)
        fitted = np.zeros(len(residual))
        if in_pairs > 1e-3 * total:
            paired, scale = products.chosen, _PRODUCT * shrink / total
            quadratic, more = products.expanded(pairs * scale * paired_sums / products.spread)
            linear[paired] += more
            fitted += np.einsum("ia,ia->i", products.values @ quadratic, products.values)
        fitted += self._atoms.values @ linear.astype(np.float32)
        hidden = []
        for proposal, weight in zip(proposals, proposed, strict=True):
            used += weight * proposal.usage
            if weight > 0.02 * total:
                hidden.append((proposal.units, weight / total * proposal.coefficients))
                fitted += proposal.values @ hidden[-1][1].astype(np.float32)
        change = fitted - np.average(fitted, weights=self._weights)
        gain = (weighted @ change - 0.5 * self._weights @ change**2) / noise
        return Term(
            fitted,
            linear,
            paired,
            quadratic,
            hidden,
            gain - top - np.log(total),
            1 - nothing / total,
            used / total,
        )

    def _proposals(
        self, weighted: Array, noise: float, favour: Array, paired_squares: Array
    ) -> list[Proposal]:
        if not self._hidden:
            return []
        surfaces, boxes = self._hidden
        families = (
            (_SURFACE, surfaces.proposals(weighted, noise, favour)),
            (_BOX, boxes.proposals(weighted, noise, favour, paired_squares)),
        )
        return [
            proposal._replace(score=proposal.score + np.log(prior))
            for prior, proposals in families
            for proposal in proposals
        ]

    def _about_the_mean(self, weights: Array) -> Array:
        values, light = self._atoms.values, weights.astype(np.float32)
        squares = np.einsum("i,ia,ia->a", light, values, values, dtype=float)
        spread = squares - 2 * self._mean * (values.T @ light) + self._mean**2 * weights.sum()
        return np.asarray(spread.clip(1e-9 * weights.sum() + 1e-300))
