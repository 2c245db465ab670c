"""Intent classes without a tolerance.

Noise only scales an actor's correlations with everybody else, whereas another policy changes their
pattern. So groups are bisected by the angle between those patterns, for as long as BIC prefers two
class intents to one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.intents.correlation import class_count, classes_within, correlation, pairs_of
from scmsim.intents.errors_model import fit_errors, own_rows
from scmsim.model.domain import Array

# Intents alone cannot tell one actor's own policy from a high error rate. Past these rates, for a
# class of two and for a larger one, the actor is taken to have a policy.
WORST_ERROR_IN_A_PAIR = 0.125
WORST_ERROR = 0.22
LEAST_CORRELATION = 0.15


def class_learner(pairs_of: Any, own_rows: Any, fit_errors: Any) -> Callable[..., None]:
    """The learner, built from three passes over the data. Each has a numba and a NumPy version."""
    differ = _split_test(own_rows, fit_errors)

    @seldom
    def learn_classes(rows: Array, counts: Array, arms: int, classes: Array, errors: Array) -> None:
        """Fill in each actor's class and error rate. An actor alone in a class has the rate NaN."""
        pairs = pairs_of(rows, counts, arms)
        correlations = _correlations(pairs)
        distance = _distances(correlations)
        classes_within(pairs, 1 - LEAST_CORRELATION, classes)
        label, count = 0, class_count(classes)
        were_split = np.zeros(len(classes), np.bool_)
        while label < count:
            members = _members(classes, label, label)
            side = _bisected(distance, members)
            if differ(rows, counts, arms, members, side, errors):
                for place in range(len(members)):
                    were_split[members[place]] = True
                    if side[place]:
                        classes[members[place]] = count
                count += 1
            else:
                label += 1
        # An early cut can go through a class, so related groups get one chance to rejoin.
        for later in range(count):
            for earlier in range(later):
                members = _members(classes, earlier, later)
                side = np.zeros(len(members), np.int64)
                for place in range(len(members)):
                    side[place] = classes[members[place]] == later
                related = _related(correlations, members, side) and were_split[members[0]]
                if related and not differ(rows, counts, arms, members, side, errors):
                    for actor in members:
                        classes[actor] = earlier
        _renumber(classes)

    return learn_classes


def vote_weights(errors: Array, arms: int, out: Array) -> None:
    """The log odds of each actor being right, which is the best weight for that actor's vote."""
    for actor in range(len(errors)):
        error = errors[actor]
        out[actor] = max(math.log((1 - error) * (arms - 1) / error), 1e-3) if error > 0 else 1.0


def _split_test(own_rows: Any, fit_errors: Any) -> Callable[..., bool]:
    @seldom
    def differ(
        rows: Array, counts: Array, arms: int, members: Array, side: Array, errors: Array
    ) -> bool:
        """Whether these actors need two classes, which `side` then holds. If not, set errors."""
        size = len(members)
        if size == 1:
            errors[members[0]] = math.nan
            return False
        own, totals, answered, units = own_rows(rows, counts, arms, members)
        rates = np.full(size, 0.1)
        together = np.zeros(size, np.int64)
        one_class = fit_errors(own, totals, answered, arms, together, rates, math.inf)
        apart = int(side.sum())
        more_parameters = max(1, arms * (arms - 1) - (apart == 1) - (apart == size - 1))
        # BIC, and a penalty for having searched among these actors for the best split.
        needed = one_class + 0.5 * more_parameters * math.log(max(units, 2.0)) + 2 * math.log(size)
        if fit_errors(own, totals, answered, arms, side, rates.copy(), needed) >= needed:
            return True
        worst, excess = 0, -1.0
        for place in range(size):
            over = rates[place] - WORST_ERROR - 0.8 / math.sqrt(answered[place] + 1)
            if over > excess:
                worst, excess = place, over
        if size == 2:  # Of a pair's two rates, only the sum is known.
            rates[:] = (rates[0] + rates[1]) / 2
            excess = rates[0] - WORST_ERROR_IN_A_PAIR
        if excess > 0:
            side[:] = 0
            side[worst] = 1
            return True
        for place in range(size):
            errors[members[place]] = rates[place]
        return False

    return differ


@seldom
def _members(classes: Array, first: int, second: int) -> Array:
    found, size = np.empty(len(classes), np.int64), 0
    for actor in range(len(classes)):
        found[size] = actor
        size += classes[actor] == first or classes[actor] == second
    return found[:size]


def _correlations(pairs: Array) -> Array:
    found = np.zeros((len(pairs), len(pairs)))
    for i in range(len(pairs)):
        for j in range(i):
            found[i, j] = found[j, i] = correlation(pairs, i, j)
    return found


@seldom
def _distances(correlations: Array) -> Array:
    """One minus the cosine between two actors' correlations with the others."""
    actors = len(correlations)
    distance, dots = np.zeros((actors, actors)), np.zeros((actors, actors))
    for i in range(actors):
        for k in range(actors):
            own = correlations[i, k]
            for j in range(i + 1):
                dots[i, j] += own * correlations[k, j]
        for j in range(i):
            # A little of their own correlation links a pair that resembles nobody else, and the
            # constant keeps an actor who resembles nobody from matching a class by chance.
            link = (0.25 * correlations[i, j]) ** 2
            rest = link + 0.002 - correlations[i, j] ** 2
            lengths = math.sqrt((rest + dots[i, i]) * (rest + dots[j, j]))
            distance[i, j] = distance[j, i] = 1 - (link + dots[i, j]) / lengths
    return distance


@seldom
def _bisected(distance: Array, members: Array) -> Array:
    """The last two groups of average linkage, as 0 or 1 for each member."""
    size = len(members)
    group, weight, between = np.arange(size), np.ones(size), np.empty((size, size))
    for i in range(size):
        for j in range(size):
            between[i, j] = distance[members[i], members[j]]
    # Each group's nearest earlier one, which is sought again only if a merger may have changed it.
    nearest, kept, gone = np.zeros(size, np.int64), 0, 0
    for _ in range(size - 2):
        least, (merged, absorbed) = math.inf, (kept, gone)
        for i in range(1, size):
            if not weight[i]:
                continue
            j = nearest[i]
            is_stale = (j == merged) | (j == absorbed) | (i == merged)
            if is_stale | (merged < i) & (between[i, merged] <= between[i, j]):
                j = 0
                for k in range(i):
                    j = k if weight[k] and between[i, k] < between[i, j] else j
            nearest[i] = j
            if between[i, j] < least:
                least, kept, gone = between[i, j], j, i
        total = weight[kept] + weight[gone]
        for k in range(size):
            mean = (weight[kept] * between[kept, k] + weight[gone] * between[gone, k]) / total
            between[kept, k] = between[k, kept] = mean
            if group[k] == gone:
                group[k] = kept
        weight[kept], weight[gone] = total, 0
    for i in range(size):
        group[i] = group[i] != 0
    return group


def _related(correlations: Array, members: Array, side: Array) -> bool:
    total, count = 0.0, 0
    for i in range(len(members)):
        for j in range(i):
            if side[i] != side[j]:
                total += correlations[members[i], members[j]]
                count += 1
    return total > LEAST_CORRELATION * count


def _renumber(classes: Array) -> None:
    number, count = np.full(len(classes), -1), 0
    for actor in range(len(classes)):
        if number[classes[actor]] < 0:
            number[classes[actor]] = count
            count += 1
        classes[actor] = number[classes[actor]]


learn_classes = class_learner(pairs_of, own_rows, fit_errors)
