"""Weighted regression on a sum of terms, each a posterior average over many simple candidates.

Each term is fitted to the others' residuals, as in Wang, Sarkar, Carbonetto and Stephens's sum of
single effects (2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scmsim.effects.atoms import Atoms
from scmsim.effects.candidates import Candidates, Term
from scmsim.model.domain import Array

MOST_TERMS = 20
_ROWS_FOR_RANKS = 2000
# Together, a baseline's features count as so many terms of the effect that use them.
_PROGNOSTIC_USAGE = 3.0


@dataclass(frozen=True)
class SparseFit:
    """`evidence` is a lower bound on the log likelihood, up to a constant."""

    fitted: Array
    terms: Sequence[Term] = ()
    evidence: float = 0.0


def regress(
    atoms: Atoms,
    response: Array,
    weights: Array,
    start: SparseFit,
    known_noise: bool,
    *,
    final: bool = False,
    follows_tails: bool = False,
    favoured: Array | float = 0.0,
) -> SparseFit:
    """If the noise is known, `weights` are its precisions. Otherwise they are only relative.

    A `final` fit begins afresh, or the terms of `start` would each keep a piece of a surface.
    """

    def centred(values: Array) -> Array:
        return np.asarray(values - np.average(values, weights=weights))

    terms = list(start.terms)
    residual = centred(response - sum(term.fitted for term in terms))
    candidates = Candidates(atoms, weights, residual, centred(response))
    if follows_tails:
        candidates.follow_tails()
    if final:
        candidates.add_hidden_units(_importances(atoms, start))
        terms, residual = [], centred(response)
    floor = 1e-8 * np.mean(weights * (1 + response**2))
    for _ in range(1 if terms else 2):
        place = 0
        while place < len(terms) or (place < MOST_TERMS and (not terms or terms[-1].chance > 0.8)):
            noise = 1.0 if known_noise else max(np.mean(weights * residual**2), floor)
            partial = centred(residual + terms[place].fitted) if place < len(terms) else residual
            usage = favoured + sum(term.usage for term in terms[:place] + terms[place + 1 :])
            terms[place : place + 1] = [candidates.term(partial, noise, usage)]
            residual, place = centred(partial - terms[place].fitted), place + 1
        # Terms that explain nothing are dropped, since together they would fit noise.
        terms.sort(key=lambda term: -round(term.chance, 2))
        del terms[sum(term.chance > 0.8 for term in terms) + 1 :]
        residual = centred(response - sum(term.fitted for term in terms))
    evidence = -0.5 * (weights * residual**2).sum() / noise - sum(term.cost for term in terms)
    return SparseFit(response - residual, terms, evidence)


def prognostic(atoms: Atoms, baseline: SparseFit, precision: float) -> Array:
    """The features to favour for the effect. Modifiers show in the two arms' mean outcome too.

    `precision` is the sum of the rows' weights in the baseline's fit.
    """
    squares = _importances(atoms, baseline) * precision
    used = squares / (squares + 10)
    return np.asarray(_PROGNOSTIC_USAGE * used / max(used.sum(), 1))


def _importances(atoms: Atoms, fit: SparseFit) -> Array:
    """Roughly, the variance of the fit that each feature accounts for."""
    found = np.zeros(atoms.feature[-1] + 1)
    starts = np.array(atoms.lines)
    values = atoms.values[:: 1 + len(atoms.values) // _ROWS_FOR_RANKS]
    for term in fit.terms:
        particular = term.usage.sum()
        found += term.usage * term.fitted.var() / max(particular, 1)
        additive = np.add.reduceat(values * term.linear, starts, axis=1).var(axis=0)
        found[atoms.feature[starts]] += max(1 - particular, 0) * additive
    return found
