"""Weighted regression on a sum of terms, each a posterior average over many simple candidates.

A candidate is zero, a line in all features, a curve in one or in all, one atom, or a product of
two. Each term is fitted to the others' residuals, as in Wang, Sarkar, Carbonetto and Stephens's sum
of single effects (2020). Candidates share one prior weight, so a large family needs stronger
evidence, and noise gets almost none. Features that other terms use get more of the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.effects.atoms import Atoms
from scmsim.effects.products import Products, gram
from scmsim.model.domain import Array

MOST_TERMS = 20
# The prior: nothing; a line in all; curves in all; a curve in one; an atom; a product.
_NOTHING, _LINEAR, _CURVES, _CURVE, _ATOM, _PRODUCT = 0.5, 0.07, 0.03, 0.1, 0.15, 0.15
# How much a candidate of many coefficients may explain, in units of the noise's variance.
_STRENGTHS = 3.0 ** np.arange(1.5, 16)
# The prior weight of an unused feature, counted in terms that use one.
_OPENNESS = 2.0
_WIDEST_HEAD = 1200


class Term(NamedTuple):
    """`quadratic` is on the atoms `paired`. `cost` is its penalty on the log likelihood.

    `usage` is the chance that it involves each feature in particular.
    """

    fitted: Array
    linear: Array
    paired: Array
    quadratic: Array
    cost: float
    chance: float
    usage: Array


@dataclass(frozen=True)
class SparseFit:
    """`evidence` is a lower bound on the log likelihood, up to a constant."""

    fitted: Array
    terms: Sequence[Term] = ()
    evidence: float = 0.0


def regress(
    atoms: Atoms, response: Array, weights: Array, start: SparseFit, known_noise: bool
) -> SparseFit:
    """If the noise is known, `weights` are its precisions. Otherwise they are only relative."""

    def centred(values: Array) -> Array:
        return np.asarray(values - np.average(values, weights=weights))

    terms = list(start.terms)
    residual = centred(response - sum(term.fitted for term in terms))
    candidates = _CandidateTerms(atoms, weights, residual)
    floor = 1e-8 * np.mean(weights * (1 + response**2))
    for _ in range(1 if terms else 2):
        place = 0
        while place < len(terms) or (place < MOST_TERMS and (not terms or terms[-1].chance > 0.8)):
            noise = 1.0 if known_noise else max(np.mean(weights * residual**2), floor)
            partial = centred(residual + terms[place].fitted) if place < len(terms) else residual
            usage = sum(term.usage for term in terms[:place] + terms[place + 1 :])
            terms[place : place + 1] = [candidates.term(partial, noise, usage)]
            residual, place = centred(partial - terms[place].fitted), place + 1
        # Terms that explain nothing are dropped, since together they would fit noise.
        terms.sort(key=lambda term: -round(term.chance, 2))
        del terms[sum(term.chance > 0.8 for term in terms) + 1 :]
        residual = centred(response - sum(term.fitted for term in terms))
    evidence = -0.5 * (weights * residual**2).sum() / noise - sum(term.cost for term in terms)
    return SparseFit(response - residual, terms, evidence)


class _CandidateTerms:
    def __init__(self, atoms: Atoms, weights: Array, residual: Array) -> None:
        self._atoms, self._weights = atoms, weights
        self._products, values = Products(atoms, weights, residual), atoms.values
        self._mean = values.T @ (weights / weights.sum()).astype(np.float32)
        scatter = (weights * residual) ** 2
        self._spread = self._about_the_mean(weights)
        relative = scatter * weights.sum() / (scatter.sum() or 1)
        self._variance = np.maximum(self._spread, self._about_the_mean(relative))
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
        self._groups = [(prior, own, *self._diagonalised(own, mix)) for prior, own, mix in groups]

    def term(self, residual: Array, noise: float, usage: Array | float) -> Term:
        feature, count = self._atoms.feature, self._atoms.feature[-1] + 1
        favour = (1 + count * usage * np.ones(count) / _OPENNESS) / (1 + np.sum(usage) / _OPENNESS)
        weighted, products = self._weights * residual, self._products
        sums = (self._atoms.values.T @ weighted.astype(np.float32)).astype(float)
        paired_sums = products.sums(weighted)
        squares = sums**2 / (noise * self._variance)
        paired_squares = paired_sums**2 / (np.float32(noise) * products.variance)
        # A candidate on one feature has its first and last atoms there.
        places = [feature[own[[0, -1]]] for _, own, _, _ in self._groups]
        groups = [
            self._group(sums, noise, prior * (favour[first] if first == last else 1), *rest)
            for (prior, *rest), (first, last) in zip(self._groups, places, strict=True)
        ]
        # A single coefficient's prior is as wide as the strongest suggests.
        strongest = float(max(squares.max(), paired_squares.max()))
        shrink = 1 - 1 / max(strongest, 9)
        toll = 0.5 * float(np.log(1 - shrink))
        top = max(0.0, toll + 0.5 * shrink * strongest, *(score for score, _ in groups))
        singles = self._prior * favour[feature] * np.exp(0.5 * shrink * squares + (toll - top))
        pairs = products.prior * np.exp((0.5 * shrink * paired_squares + (toll - top)).clip(-60))
        favours = favour[feature[products.chosen]].astype(np.float32)
        pairs *= np.outer(favours, favours)[:, None]
        wholes = np.exp([score - top for score, _ in groups])
        in_pairs = _PRODUCT * float(pairs.sum())
        nothing = _NOTHING * np.exp(-top)
        total = float(nothing + singles.sum() + in_pairs + wholes.sum())
        linear = singles / total * shrink * sums / self._spread
        for (_, own, _, _), (_, coefficients), whole in zip(
            self._groups, groups, wholes, strict=True
        ):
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
        change = fitted - np.average(fitted, weights=self._weights)
        gain = (weighted @ change - 0.5 * self._weights @ change**2) / noise
        return Term(
            fitted,
            linear,
            paired,
            quadratic,
            gain - top - np.log(total),
            1 - nothing / total,
            used / total,
        )

    def _about_the_mean(self, weights: Array) -> Array:
        values, light = self._atoms.values, weights.astype(np.float32)
        squares = np.einsum("i,ia,ia->a", light, values, values, dtype=float)
        spread = squares - 2 * self._mean * (values.T @ light) + self._mean**2 * weights.sum()
        return np.asarray(spread.clip(1e-9 * weights.sum() + 1e-300))

    def _diagonalised(self, own: Array, mix: Array) -> tuple[Array, Array]:
        """Directions in which a candidate's coefficients are independent, and each one's weight."""
        whole = gram(self._atoms.values[:, own], self._weights)
        covariance = whole[1:, 1:] - np.outer(whole[0, 1:], whole[0, 1:]) / whole[0, 0]
        sizes, directions = np.linalg.eigh(mix.T @ covariance @ mix)
        kept = sizes > 1e-6 * max(sizes.max(), 0)
        return mix @ directions[:, kept], sizes[kept]

    @staticmethod
    def _group(
        sums: Array, noise: float, prior: float, own: Array, directions: Array, sizes: Array
    ) -> tuple[float, Array]:
        """The log of its prior times its Bayes factor, and its atoms' posterior coefficients."""
        projected, strengths = sums[own] @ directions, np.outer(_STRENGTHS, sizes / sizes.sum())
        shrink = strengths / (1 + strengths)
        scores = 0.5 * (shrink @ (projected**2 / (sizes * noise)) - np.log1p(strengths).sum(axis=1))
        scores += np.log(_STRENGTHS**-0.25 / (_STRENGTHS**-0.25).sum())
        chances = np.exp(scores - scores.max())
        coefficients = directions @ (chances @ shrink / chances.sum() * projected / sizes)
        return float(np.log(prior * chances.sum()) + scores.max()), coefficients
