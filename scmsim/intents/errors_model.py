"""Fit actors as noisy copies of one class intent, or of two, by expectation-maximisation.

Each actor has one error rate, and on an error names any other arm alike. The two class intents
have a free joint distribution.
"""

import math

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.intents.rows import distinct_rows
from scmsim.model.domain import Array

MOST_ROUNDS = 200
SETTLED = 0.005
NO_ERRORS = 1e-9


@seldom
def own_rows(
    rows: Array, counts: Array, arms: int, members: Array
) -> tuple[Array, Array, Array, float]:
    """These actors' distinct rows and counts, each one's answers, and the units that two saw."""
    size = len(members)
    columns = np.empty((len(rows), size), np.int16)
    for row in range(len(rows)):
        for place in range(size):
            columns[row, place] = rows[row, members[place]]
    own, totals, _ = distinct_rows(columns, counts, arms)
    answered, units = np.zeros(size), 0.0
    for row in range(len(own)):
        answers = 0
        for place in range(size):
            answers += own[row, place] >= 0
            answered[place] += totals[row] * (own[row, place] >= 0)
        units += totals[row] * (answers > 1)
    return own, totals, answered, units


@seldom
def fit_errors(
    rows: Array, counts: Array, arms: int, side: Array, errors: Array, enough: float
) -> float:
    """Fit `errors` in place, and return the log likelihood. It stops early once that is `enough`.

    `side` gives each actor's class, 0 or 1. An actor alone in a class has no errors.
    """
    actors, sizes = len(side), np.zeros(2, np.int64)
    for actor in range(actors):
        sizes[side[actor]] += 1
    others = arms if sizes[1] else 1
    joint, expected = np.empty((arms, others)), np.empty((arms, others))
    for a in range(arms):
        for b in range(others):
            joint[a, b] = (0.7 * (a == b) + 0.3 / arms) / arms if sizes[1] else 1 / arms
    slip, gain = np.empty(actors), np.empty(actors)
    wrong, answered = np.empty(actors), np.empty(actors)
    evidence, posterior = np.empty((2, arms)), np.empty((2, arms))
    likelihood = -math.inf
    for _ in range(MOST_ROUNDS):
        for actor in range(actors):
            error = errors[actor] if sizes[side[actor]] > 1 else NO_ERRORS
            slip[actor] = math.log(error / (arms - 1))
            gain[actor] = math.log(1 - error) - slip[actor]
        expected[:], wrong[:], answered[:] = 0, 0, 0
        previous, likelihood, units = likelihood, 0.0, 0.0
        for row in range(len(rows)):
            scale = _evidence(rows[row], side, slip, gain, evidence)
            total = 1e-300
            for a in range(arms):
                for b in range(others):
                    total += joint[a, b] * evidence[0, a] * evidence[1, b]
            likelihood += counts[row] * (scale + math.log(total))
            units += counts[row]
            posterior[:] = 0
            for a in range(arms):
                for b in range(others):
                    share = joint[a, b] * evidence[0, a] * evidence[1, b] / total * counts[row]
                    expected[a, b] += share
                    posterior[0, a] += share
                    posterior[1, b] += share
            for actor in range(actors):
                if rows[row, actor] >= 0:
                    answered[actor] += counts[row]
                    wrong[actor] += counts[row] - posterior[side[actor], rows[row, actor]]
        for a in range(arms):
            for b in range(others):
                joint[a, b] = expected[a, b] / units
        for actor in range(actors):
            # A prior count of 0.1 errors keeps the weight of an actor who never errs finite.
            errors[actor] = min((wrong[actor] + 0.1) / (answered[actor] + 1), 1 - 1 / arms)
        if likelihood >= enough or likelihood - previous < SETTLED:
            break
    return likelihood


def _evidence(intents: Array, side: Array, slip: Array, gain: Array, out: Array) -> float:
    """Fill out[class, arm] with P(the class's votes | that arm), scaled. Returns the log scale."""
    out[:] = 0
    scale = 0.0
    for actor in range(len(intents)):
        if intents[actor] >= 0:
            scale += slip[actor]
            out[side[actor], intents[actor]] += gain[actor]
    for label in range(2):
        top = out[label, 0]
        for arm in range(out.shape[1]):
            top = max(top, out[label, arm])
        for arm in range(out.shape[1]):
            out[label, arm] = math.exp(out[label, arm] - top) if out[label, arm] < top else 1.0
        scale += top
    return scale
