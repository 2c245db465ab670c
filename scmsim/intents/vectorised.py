"""The class learner's passes over the data in NumPy, so that an analysis compiles nothing."""

import numpy as np
import pandas as pd

from scmsim.intents.clustering import class_learner
from scmsim.intents.errors_model import MOST_ROUNDS, NO_ERRORS, SETTLED
from scmsim.model.domain import Array

_VALUES_A_CHUNK = 2**22


def numbered_rows(rows: Array, values: int) -> tuple[Array, Array]:
    """Each row's number among the distinct rows, and those rows. Entries run from -1."""
    key, span = np.zeros(len(rows), np.int64), 1
    for column in rows.T:
        if span * (values + 1) >= 2**62:
            key, span = pd.factorize(key)[0], len(rows)
        key, span = key * (values + 1) + (column + 1), span * (values + 1)
    numbers, distinct = pd.factorize(key)
    example = np.empty(len(distinct), np.int64)
    example[numbers] = np.arange(len(rows))
    return numbers, rows[example]


def votes_of(rows: Array, arms: int) -> Array:
    """[arm, row, actor], 1.0 where the actor named that arm."""
    return np.array([rows == arm for arm in range(arms)], float)


def pairs_of(rows: Array, counts: Array, arms: int) -> Array:
    actors = rows.shape[1]
    pairs, size = np.zeros((actors, actors, arms + 1)), max(1, _VALUES_A_CHUNK // actors)
    for start in range(0, len(rows), size):
        chunk, weights = rows[start : start + size], counts[start : start + size, None]
        answered = (chunk >= 0) * weights
        for arm in range(arms):
            votes = (chunk == arm).astype(float)
            pairs[:, :, arm] += votes.T @ answered
            pairs[:, :, arms] += votes.T @ (votes * weights)
    return pairs


def own_rows(
    rows: Array, counts: Array, arms: int, members: Array
) -> tuple[Array, Array, Array, float]:
    numbers, own = numbered_rows(rows[:, members], arms)
    totals = np.bincount(numbers, counts)
    return own, totals, totals @ (own >= 0), float(totals @ ((own >= 0).sum(axis=1) > 1))


def fit_errors(
    rows: Array,
    counts: Array,
    answered: Array,
    arms: int,
    side: Array,
    errors: Array,
    enough: float,
) -> float:
    votes, sides = votes_of(rows, arms), np.eye(2)[side]
    alone = sides.sum(axis=0)[side] == 1
    two_classes = (0.7 * np.eye(arms) + 0.3 / arms) / arms
    joint = two_classes if side.any() else np.full((arms, 1), 1 / arms)
    others, likelihood = joint.shape[1], -np.inf
    for _ in range(MOST_ROUNDS):
        rates = np.where(alone, NO_ERRORS, errors)
        slip = np.log(rates / (arms - 1))
        scores = np.moveaxis(votes @ (sides * (np.log1p(-rates) - slip)[:, None]), 2, 0).copy()
        top = scores.max(axis=1, keepdims=True)
        first, second = np.exp(scores - top)
        given_second = joint @ second[:others]
        total = (first * given_second).sum(axis=0) + 1e-300
        previous = likelihood
        likelihood = answered @ slip + counts @ (top.sum(axis=(0, 1)) + np.log(total))
        first *= counts / total
        posteriors = np.zeros((arms, len(rows), 2))
        posteriors[..., 0] = first * given_second
        posteriors[:others, :, 1] = second[:others] * (joint.T @ first)
        right = (votes.reshape(-1, len(side)).T @ posteriors.reshape(-1, 2) * sides).sum(axis=1)
        joint = joint * (first @ second[:others].T) / counts.sum()
        errors[:] = np.minimum((answered - right + 0.1) / (answered + 1), 1 - 1 / arms)
        if likelihood >= enough or likelihood - previous < SETTLED:
            break
    return float(likelihood)


learn_classes = class_learner(pairs_of, own_rows, fit_errors)
