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


class Fit(NamedTuple):
    """`matrices` is [actor, the class's intent, the actor's], and `joint` that of two classes."""

    likelihood: float
    matrices: Array
    joint: Array

    @property
    def errors(self) -> Array:
        return np.asarray(1 - np.einsum("jaa,a->j", self.matrices, self.joint.sum(axis=1)))


def merged_classes(intents: Array, arms: int, labels: Array) -> list[Array]:
    """The groups of actors that are one class with confusion matrices, which they need."""
    groups = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    pairs, family = vectorised.pairs_of(intents, np.ones(len(intents)), arms), 0 * labels
    classes_within(pairs, 1 - LEAST_CORRELATION, family)
    found = []
    for related in range(family.max() + 1):
        parts = [group for group in groups if family[group[0]] == related]
        # The largest union of classes that is one. Each try drops the class that fits worst.
        while parts and len(members := np.concatenate(parts)) >= FEWEST_ACTORS:
            worst = _worst_part(intents, arms, parts)
            if worst is None:
                found.append(np.sort(members))
                break
            if len(dropped := parts.pop(worst)) >= FEWEST_ACTORS and parts:
                found += [dropped] * (_worst_part(intents, arms, [dropped]) is None)
    return found


def error_rates(intents: Array, arms: int, members: Array) -> Array:
    """[(estimate, low, high), member], with intervals from the bootstrap."""
    rows, counts, _, _ = vectorised.own_rows(intents, np.ones(len(intents)), arms, members)
    votes, side = vectorised.votes_of(rows, arms), np.zeros(len(members), int)
    whole = fit(votes, counts, side)
    again = np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), _RESAMPLES)
    reach = 2 * np.std([fit(votes, each, side, whole).errors for each in again], axis=0, ddof=1)
    return np.array([whole.errors, whole.errors - reach, whole.errors + reach]).clip(0, 1)


def fit(votes: Array, counts: Array, side: Array, start: Fit | None = None) -> Fit:
    """By expectation-maximisation. `votes` is [arm, row, actor], and `side` each actor's class."""
    arms, sides = len(votes), (side == 0, side == 1)
    near = 0.7 * np.eye(arms) + 0.3 / arms
    _, matrices, joint = start or (
        0,
        np.tile(near, (len(side), 1, 1)),
        (near if side.any() else np.ones((arms, 1))) / arms,
    )
    likelihood, others = -np.inf, joint.shape[1]
    for _ in range(MOST_ROUNDS):
        scores = np.array(
            [
                sum(
                    own @ (np.log(matrices[:, :, said]) * s[:, None])
                    for said, own in enumerate(votes)
                )
                for s in sides
            ]
        )
        top = scores.max(axis=2, keepdims=True)
        first, second = np.exp(scores - top)
        given_second = second[:, :others] @ joint.T
        total = (first * given_second).sum(axis=1) + 1e-300
        previous, likelihood = likelihood, float(counts @ (top.sum(axis=(0, 2)) + np.log(total)))
        first *= (counts / total)[:, None]
        seen = np.einsum("sjt->jts", votes.transpose(0, 2, 1) @ (first * given_second))
        if side.any():
            seen[sides[1]] = np.einsum(
                "sjt->jts", votes.transpose(0, 2, 1) @ (second * (first @ joint))
            )[sides[1]]
        matrices = (seen + 0.05) / (seen + 0.05).sum(axis=2, keepdims=True)
        joint = joint * (first.T @ second[:, :others]) / counts.sum()
        if likelihood - previous < SETTLED:
            break
    return Fit(likelihood, matrices, joint)


def _worst_part(intents: Array, arms: int, parts: list[Array]) -> int | None:
    """None if these classes are one, and need the matrices to be."""
    members, free = np.concatenate(parts), arms * (arms - 1)
    smallest = int(np.argmin([len(part) for part in parts]))
    if len(members) * free > _MOST_PARAMETERS:
        return smallest
    rows, counts, _, units = vectorised.own_rows(intents, np.ones(len(intents)), arms, members)
    votes, cost = vectorised.votes_of(rows, arms), np.log(max(units, 2)) / 2
    owner = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    one = fit(votes, counts, 0 * owner)
    shares = one.joint[:, 0]
    by_chance = np.einsum("a,jab,b->j", shares, one.matrices, shares)
    skill = (1 - one.errors - by_chance) / max(1 - shares @ shares, 1e-9)
    if skill.min() < _LEAST_SKILL:
        return int(owner[skill.argmin()])
    for part in range(len(parts) if len(parts) > 2 else 1):
        side = 1 * (owner == part) * (len(parts) > 1)
        plain = vectorised.fit_errors(rows, counts, arms, side, np.full(len(side), 0.1), np.inf)
        more = len(members) * (free - 1) - free * side.any()
        if one.likelihood - cost * max(more, 1) < plain:
            return part
        if side.any() and fit(votes, counts, side).likelihood - cost * free > one.likelihood:
            return part
    return None
