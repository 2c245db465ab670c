"""Each row's chance of treatment, where the features predict the arm."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from scmsim.data.folds import own_generator
from scmsim.data.regression import LEAST_CHANCE, logistic
from scmsim.effects.atoms import Atoms
from scmsim.effects.encoding import Feature, spans
from scmsim.effects.terms import SparseFit, regress
from scmsim.effects.variation import balance_test
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

#: An imbalance too faint for this level is also faint enough for the outcome model to absorb.
ALPHA = 0.001
_NEWTON_STEPS, _ROWS_A_TERM = 7, 20
_PLAIN_CUTOFF = 4.5
#: (odds, share): at most this share of rows may have odds of an arm so many times the average.
_OVERLAP = (60, 0.07), (300, 0.03)


def propensities(features: Sequence[Feature], x: Array, treated: Array) -> Array | None:
    """None if the arms look simply randomised. It refuses arms that hardly overlap."""
    atoms = Atoms(x)
    if not len(atoms.feature) or balance_test(atoms, treated) > ALPHA:
        return None
    chance = _fitted(atoms, x, treated)
    if (lone := _without_overlap(x, treated, chance)).any():
        raise ScmsimError(
            f"The arm depends on the features, most of all on {_cause(features, x, treated)!r}, "
            f"and {lone.sum():,} of {len(x):,} rows, the first at position {lone.argmax()}, have "
            "almost none like them in the other arm. Nothing shows their effects. Give an X with "
            "only the kinds of patient that both arms have, and no column recorded after treatment."
        )
    return chance


def thinned(treated: Array, chance: Array, seed: int) -> Array:
    """Random rows among which each arm has the chance 1/2, whatever the features."""
    own = np.where(treated == 1, chance, 1 - chance)
    return np.asarray(own_generator(seed, "thinning").random(len(own)) * own < 1 - own)


def _fitted(atoms: Atoms, x: Array, treated: Array) -> Array:
    """A logistic regression on the effect model's terms, which find steps, curves and products."""
    fit = SparseFit(np.full(len(treated), scipy.special.logit(treated.mean())))
    for step in range(1, _NEWTON_STEPS + 1):
        chance = scipy.special.expit(fit.fitted).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        slope = chance * (1 - chance)
        working = scipy.special.logit(chance) + (treated - chance) / slope
        fit = regress(atoms, working, slope, fit, True, final=step == _NEWTON_STEPS)
    terms = np.column_stack([fit.fitted, *_cutoffs(x, treated)])
    # The sparse fit shrinks weak confounders away, so each feature also gets a line of its own.
    if len(atoms.lines) * _ROWS_A_TERM <= len(treated):
        terms = np.column_stack([terms, atoms.values[:, atoms.lines]])
    chance = logistic(terms, np.full(len(treated), True), treated, np.ones(len(treated)))
    return chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)


def _cutoffs(x: Array, treated: Array) -> Iterator[Array]:
    """Each column's best split of the arms, if it is plain. Atoms would blur a rule's cutoff."""
    scores, n = (treated - treated.mean()) / treated.std(), len(x)
    below = np.arange(1, n)
    for column in x.T:
        order = np.argsort(column)
        z = abs(scores[order].cumsum()[:-1]) / np.sqrt(below * (n - below) / n)
        z[np.diff(column[order]) == 0] = 0
        if z.max() > _PLAIN_CUTOFF:
            yield column > column[order[z.argmax()]]


def _without_overlap(x: Array, treated: Array, chance: Array) -> Array:
    share = treated.mean()
    for column in x.T:  # A label that one arm lacks, in too many rows for that to be luck.
        if len(values := np.unique(column)) == 2:
            for rows in (column == values[0], column == values[1]):
                luck = (share if treated[rows][0] else 1 - share) ** rows.sum()
                if not np.ptp(treated[rows]) and luck < ALPHA / x.shape[1]:
                    return np.asarray(rows)
    log_odds = abs(scipy.special.logit(chance) - scipy.special.logit(share))
    for odds, most in _OVERLAP:
        if (rows := log_odds > np.log(odds)).mean() > most:
            return np.asarray(rows)
    return np.zeros(len(x), bool)


def _cause(features: Sequence[Feature], x: Array, treated: Array) -> str:
    """The feature with the atom that is most correlated with the arm."""
    atoms = Atoms(x)
    strength = abs(treated @ atoms.values) / atoms.values.std(axis=0).clip(1e-12)
    column = atoms.feature[strength.argmax()]
    return next(feature.name for feature, span in spans(features) if column < span.stop)
