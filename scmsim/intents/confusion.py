"""Actors who err more toward one arm than another, as raters with their own sensitivities do.

One error rate for each actor cannot fit them, and so splits their class. Dawid and Skene's model
(1979) gives each a confusion matrix. It is used where BIC prefers it, and nowhere else.
"""

from typing import NamedTuple

import numpy as np

from scmsim.intents import vectorised
from scmsim.intents.clustering import LEAST_CORRELATION
from scmsim.intents.correlation import classes_within
from scmsim.intents.errors_model import MOST_ROUNDS, SETTLED
from scmsim.model.domain import Array

#: With fewer actors, confusion matrices fit any table of two arms, and so could show nothing.
FEWEST_ACTORS = 4
#: Of sensitivity + specificity - 1. Below it, an actor does not follow the class at all.
_LEAST_SKILL = 0.25
_MOST_PARAMETERS = 2000
_RESAMPLES = 60


class ConfusionFit(NamedTuple):
    """`matrices` is [actor, the class's intent, the actor's], and `joint` that of two classes."""

    likelihood: float
    matrices: Array
    joint: Array

    @property
    def errors(self) -> Array:
        return np.asarray(1 - np.einsum("jaa,a->j", self.matrices, self.joint.sum(axis=1)))


class _Table:
    """Some actors' distinct rows of intents, and the one class that fits them best."""

    def __init__(self, intents: Array, arms: int, members: Array) -> None:
        found = vectorised.own_rows(intents, np.ones(len(intents)), arms, members)
        self.rows, self.counts, self.answered, units = found
        self.votes, self.arms = vectorised.votes_of(self.rows, arms), arms
        #: BIC's price of one parameter.
        self.cost = np.log(max(units, 2)) / 2
        self.one = fit(self.votes, self.counts, np.zeros(len(members), int))

    @property
    def skill(self) -> Array:
        shares = self.one.joint[:, 0]
        by_chance = np.einsum("a,jab,b->j", shares, self.one.matrices, shares)
        return np.asarray((1 - self.one.errors - by_chance) / max(1 - shares @ shares, 1e-9))

    def split(self) -> Array | None:
        """Each actor's side, if two classes fit better: by the residual agreement's eigenvector."""
        shares, matrices = self.one.joint[:, 0], self.one.matrices
        answered = self.votes.sum(axis=0)
        both = (answered.T * self.counts) @ answered
        agreed = sum((own.T * self.counts) @ own for own in self.votes) / both.clip(1)
        margins = np.einsum("srj,r->js", self.votes, self.counts) / np.diag(both).clip(1)[:, None]
        centred = matrices - np.einsum("a,jas->js", shares, matrices)[:, None]
        excess = agreed - margins @ margins.T - np.einsum("a,jas,kas->jk", shares, centred, centred)
        excess *= (both > 0) & ~np.eye(len(both), dtype=bool)
        leading = np.linalg.eigh(excess)[1][:, -1]
        order = np.argsort(leading)
        below_widest_gap = leading[order[np.diff(leading[order]).argmax()]]
        sides = [1 * (leading > cut) for cut in (0, below_widest_gap)]
        fits = [fit(self.votes, self.counts, s).likelihood if np.ptp(s) else -np.inf for s in sides]
        price = self.cost * self.arms * (self.arms - 1)
        needed = self.one.likelihood + price + 2 * np.log(len(both))
        return sides[np.argmax(fits)] if max(fits) > needed else None

    def needs_matrices(self, labels: Array) -> bool:
        """Whether they beat plain error rates, with one class or with any of `labels` set apart."""
        free, sides = self.arms * (self.arms - 1), [1 * (labels == c) for c in np.unique(labels)]
        if len(sides) < 3:  # Of two classes, to set one apart is to set the other apart.
            sides = sides[1:]
        for side in [np.zeros_like(labels), *sides]:
            rates = np.full(len(side), 0.1)
            plain = vectorised.fit_errors(
                self.rows, self.counts, self.answered, self.arms, side, rates, np.inf
            )
            more = max(len(side) * (free - 1) - (free if side.any() else 0), 1)
            if self.one.likelihood - self.cost * more < plain:
                return False
        return True


def asymmetric_classes(intents: Array, arms: int, labels: Array) -> list[Array]:
    """The classes that need confusion matrices. `labels` are those found without them."""
    pairs, family = vectorised.pairs_of(intents, np.ones(len(intents)), arms), 0 * labels
    classes_within(pairs, 1 - LEAST_CORRELATION, family)
    found, waiting = [], [np.flatnonzero(family == each) for each in range(family.max() + 1)]
    while waiting:
        members = waiting.pop()
        if len(members) < FEWEST_ACTORS or len(members) * arms * (arms - 1) > _MOST_PARAMETERS:
            continue
        table = _Table(intents, arms, members)
        needed = table.needs_matrices(labels[members])
        if not needed and not np.ptp(labels[members]):
            continue
        if (side := table.split()) is not None:
            waiting += [members[side == 0], members[side == 1]]
        elif table.skill.min() < _LEAST_SKILL:
            waiting.append(np.delete(members, table.skill.argmin()))
        elif needed:
            found.append(members)
    # To move some of a class's actors and leave the rest is as likely to be chance.
    left = np.delete(labels, np.concatenate(found)) if found else labels
    return [members for members in found if not np.isin(labels[members], left).any()]


def error_rates(intents: Array, arms: int, members: Array) -> Array:
    """[(estimate, low, high), member], with intervals from the bootstrap."""
    table, side = _Table(intents, arms, members), np.zeros(len(members), int)
    votes, counts, whole = table.votes, table.counts, table.one
    again = np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), _RESAMPLES)
    reach = 2 * np.std([fit(votes, each, side, whole).errors for each in again], axis=0, ddof=1)
    return np.array([whole.errors, whole.errors - reach, whole.errors + reach]).clip(0, 1)


def fit(
    votes: Array, counts: Array, side: Array, start: ConfusionFit | None = None
) -> ConfusionFit:
    """By expectation-maximisation. `votes` is [arm, row, actor], and `side` each actor's class."""
    arms, sides = len(votes), (side == 0, side == 1)
    near = 0.7 * np.eye(arms) + 0.3 / arms
    joint = (near if side.any() else np.ones((arms, 1))) / arms
    _, matrices, joint = start or (0, np.tile(near, (len(side), 1, 1)), joint)
    likelihood, others = -np.inf, joint.shape[1]
    for _ in range(MOST_ROUNDS):
        logs = [np.log(matrices[:, :, said]) for said in range(arms)]
        pairs = list(zip(votes, logs, strict=True))
        scores = np.array([sum(own @ (log * s[:, None]) for own, log in pairs) for s in sides])
        top = scores.max(axis=2, keepdims=True)
        first, second = np.exp(scores - top)
        given_second = second[:, :others] @ joint.T
        total = (first * given_second).sum(axis=1) + 1e-300
        previous, likelihood = likelihood, float(counts @ (top.sum(axis=(0, 2)) + np.log(total)))
        first *= (counts / total)[:, None]
        seen = np.einsum("sjt->jts", votes.transpose(0, 2, 1) @ (first * given_second))
        if side.any():
            of_second = votes.transpose(0, 2, 1) @ (second * (first @ joint))
            seen[sides[1]] = np.einsum("sjt->jts", of_second)[sides[1]]
        matrices = (seen + 0.05) / (seen + 0.05).sum(axis=2, keepdims=True)
        joint = joint * (first.T @ second[:, :others]) / counts.sum()
        if likelihood - previous < SETTLED:
            break
    return ConfusionFit(likelihood, matrices, joint)
