"""Definition 4.7: choose a trial's participants to make a questionnaire for new actors."""

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.intents.correlation import class_count
from scmsim.intents.keys import row_key
from scmsim.intents.rows import find_row, new_index
from scmsim.intents.votes import class_intents
from scmsim.model.domain import Array


@seldom
def choose_participants(
    trial: tuple[Array, Array, Array, Array],
    arms: int,
    classes: Array,
    weights: Array,
    diverse_arms: bool,
    out: Array,
) -> None:
    """Fill `out` with the participants of highest consistency + diversity + optimism.

    The trial is its distinct rows of intents, then each participant's row, arm and outcome.
    Diversity depends on the set so far, so the choice is greedy. Ties go to the earliest
    participant, which is at random if the participants come in random order.
    """
    rows, row_of, arm_of, outcomes = trial
    group_of, consistency = _groups(rows, arms, classes, weights)
    groups = class_count(group_of)
    pulls, totals = np.zeros((groups, arms)), np.zeros((groups, arms))
    for unit in range(len(row_of)):
        pulls[group_of[row_of[unit]], arm_of[unit]] += 1
        totals[group_of[row_of[unit]], arm_of[unit]] += outcomes[unit]
    optimism, typical = _optimism(pulls, totals)
    # Participants alike in row, arm and success score alike, so each kind waits in one queue.
    first, following = np.full((len(rows), arms, 2), -1), np.empty(len(row_of), np.int64)
    for unit in range(len(row_of) - 1, -1, -1):
        row = row_of[unit]
        kind = (row, arm_of[unit], int(outcomes[unit] > typical[group_of[row]]))
        following[unit], first[kind] = first[kind], unit
    taken = np.zeros((groups, arms))
    for place in range(len(out)):
        top, unit, chosen = -1.0, -1, (0, 0, 0)
        for row in range(len(rows)):
            group = group_of[row]
            for arm in range(arms):
                diversity = 1 / (1 + taken[group, arm * diverse_arms])
                for success in range(2):
                    head = first[row, arm, success]
                    score = consistency[row] + diversity + optimism[group, arm, success]
                    if head >= 0 and (score > top + 1e-9 or (score > top - 1e-9 and head < unit)):
                        top, unit, chosen = score, head, (row, arm, success)
        out[place], first[chosen] = unit, following[unit]
        taken[group_of[chosen[0]], chosen[1] * diverse_arms] += 1


def _groups(rows: Array, arms: int, classes: Array, weights: Array) -> tuple[Array, Array]:
    """Each row's configuration of class intents, and the classes' mean share that voted for it."""
    count = class_count(classes)
    index, tally, intents = new_index(len(rows)), np.zeros((count, arms)), np.empty(count, np.int64)
    sizes = np.zeros(count)
    for label in classes:
        sizes[label] += 1
    group_of, consistency = np.empty(len(rows), np.int64), np.zeros(len(rows))
    for row in range(len(rows)):
        class_intents(rows[row], classes, weights, tally, intents)
        group_of[row] = find_row(index, row_key(0, intents))[0]
        for actor, label in enumerate(classes):
            agrees = rows[row, actor] >= 0 and rows[row, actor] == intents[label]
            consistency[row] += agrees / (sizes[label] * count)
    return group_of, consistency


def _optimism(pulls: Array, totals: Array) -> tuple[Array, Array]:
    """1 for a success of the one best arm or a failure of a worse one. Also each group's mean."""
    groups, arms = pulls.shape
    optimism, typical = np.zeros((groups, arms, 2)), np.zeros(groups)
    for group in range(groups):
        mean = totals[group].sum() / max(pulls[group].sum(), 1)
        typical[group] = mean - 1e-9 * (mean == 1)  # A group without failures still has successes.
        for arm in range(arms):
            beaten = tied = False
            for other in range(arms):
                if other != arm and pulls[group, other] and pulls[group, arm]:
                    gap = (
                        totals[group, other] / pulls[group, other]
                        - totals[group, arm] / pulls[group, arm]
                    )
                    beaten |= gap > 0
                    tied |= gap == 0
            optimism[group, arm, 0], optimism[group, arm, 1] = beaten, not (beaten or tied)
    return optimism, typical
