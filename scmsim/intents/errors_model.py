"""Fit actors as noisy copies of one class intent, or of two, by expectation-maximisation.

Each actor has one error rate, and on an error names any other arm alike. The two class intents
have a free joint distribution.
"""

import math

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.intents.keys import row_key
from scmsim.intents.rows import find_row, new_index
from scmsim.model.domain import Array

MOST_ROUNDS = 200
SETTLED = 0.005
NO_ERRORS = 1e-9
_TILE = 256


@seldom
def own_rows(
    rows: Array, counts: Array, arms: int, members: Array
) -> tuple[Array, Array, Array, float]:
    """These actors' distinct columns of intents, [actor, row], and the rows' counts.

    With them come each actor's answers, and the units that two of them saw.
    """
    size = len(members)
    index = new_index(int(min(len(rows), (arms + 1.0) ** size)))
    firsts, totals = np.empty(len(rows), np.int64), np.zeros(len(rows))
    intents, distinct = np.empty(size, np.int16), 0
    for row in range(len(rows)):
        for place in range(size):
            intents[place] = rows[row, np.uint64(members[place])]
        number, new = find_row(index, row_key(0, intents))
        firsts[number], distinct = row, distinct + new
        totals[number] += counts[row]
    own, answered, units = np.empty((size, distinct), np.int16), np.zeros(size), 0.0
    for row in range(distinct):
        answers, given = 0, rows[firsts[row]]
        for place in range(size):
            own[place, row] = intents[place] = given[np.uint64(members[place])]
        for place in range(size):
            answers += intents[place] >= 0
            answered[place] += totals[row] * (intents[place] >= 0)
        units += totals[row] * (answers > 1)
    return own, totals[:distinct], answered, units


@seldom
def fit_errors(
    columns: Array,
    counts: Array,
    answered: Array,
    arms: int,
    side: Array,
    errors: Array,
    enough: float,
) -> float:
    """Fit `errors` in place, and return the log likelihood. It stops early once that is `enough`.

    `side` gives each actor's class, 0 or 1. An actor alone in a class has no errors.
    """
    (actors, rows), sizes, units = columns.shape, np.zeros(2, np.int64), 0.0
    for actor in range(actors):
        sizes[side[actor]] += 1
    for count in counts:
        units += count
    others = arms if sizes[1] else 1
    joint, expected = np.empty((arms, others)), np.empty((arms, others))
    for a in range(arms):
        for b in range(others):
            joint[a, b] = (0.7 * (a == b) + 0.3 / arms) / arms if sizes[1] else 1 / arms
    # Rows go a tile at a time, with a place for each class and arm. Posteriors are kept as whole
    # numbers, because a sum of those can be vectorised without depending on the processor.
    scores, posteriors = np.empty((2 * arms, _TILE)), np.zeros((2 * arms, _TILE), np.int64)
    gain, right, scale = np.empty(actors), np.zeros(actors, np.int64), 2.0**61 / max(units, 1.0)
    likelihood = -math.inf
    for _ in range(MOST_ROUNDS):
        previous, likelihood, expected[:] = likelihood, 0.0, 0
        for actor in range(actors):
            error = errors[actor] if sizes[side[actor]] > 1 else NO_ERRORS
            slip = math.log(error / (arms - 1))
            gain[actor], right[actor] = math.log(1 - error) - slip, 0
            likelihood += answered[actor] * slip
        for first in range(0, rows, _TILE):
            own = counts[first : first + _TILE]
            scores[:, : len(own)], posteriors[:, : len(own)] = 0, 0
            for actor in range(actors):
                said = columns[actor][first : first + _TILE]
                for arm in range(arms):
                    score, weight = scores[side[actor] * arms + arm], gain[actor]
                    for row in range(len(said)):
                        score[row] += weight if said[row] == arm else 0.0
            likelihood += _expect(scores, own, joint, scale, posteriors, expected)
            for actor in range(actors):
                said, total = columns[actor][first : first + _TILE], 0
                for arm in range(arms):
                    posterior = posteriors[side[actor] * arms + arm]
                    for row in range(len(said)):
                        total += posterior[row] * (said[row] == arm)
                right[actor] += total
        for a in range(arms):
            for b in range(others):
                joint[a, b] = expected[a, b] / units
        for actor in range(actors):
            # A prior count of 0.1 errors keeps the weight of an actor who never errs finite.
            wrong = answered[actor] - right[actor] / scale
            errors[actor] = min((wrong + 0.1) / (answered[actor] + 1), 1 - 1 / arms)
        if likelihood >= enough or likelihood - previous < SETTLED:
            break
    return likelihood


def _expect(
    scores: Array, counts: Array, joint: Array, scale: float, posteriors: Array, expected: Array
) -> float:
    """Add a tile's expected counts to the last two. Returns its part of the log likelihood."""
    (arms, others), likelihood = joint.shape, 0.0
    for row in range(len(counts)):
        tops, total = 0.0, 1e-300
        for first in range(0, 2 * arms, arms):
            top = 0.0
            for place in range(first, first + arms):
                top = max(top, scores[place, row])
            for place in range(first, first + arms):
                below = scores[place, row] - top
                scores[place, row] = math.exp(below) if below else 1.0
            tops += top
        for a in range(arms):
            for b in range(others):
                total += joint[a, b] * scores[a, row] * scores[arms + b, row]
        likelihood += counts[row] * (tops + math.log(total))
        weight = counts[row] / total
        for a in range(arms):
            for b in range(others):
                share = joint[a, b] * scores[a, row] * scores[arms + b, row] * weight
                expected[a, b] += share
                posteriors[a, row] += np.int64(share * scale)
                posteriors[arms + b, row] += np.int64(share * scale)
    return likelihood
