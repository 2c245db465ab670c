"""Thompson sampling within groups.

Binary outcomes have a Beta(1, 1) prior: a row holds each arm's successes + 1 and failures + 1.
For real ones a row holds each arm's sums.
"""

import math
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Problem, best_allowed, seldom
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, SUM, WIDTH

from . import lazy_rivals, two_betas

TWO_BETAS, BETA, GAUSSIAN = range(3)


def new_beliefs(problem: Problem, groups: int) -> dict[str, Any]:
    arms = problem.arms
    kind = (
        GAUSSIAN
        if not problem.binary
        else TWO_BETAS
        if arms == 2 and not problem.restricts_arms
        else BETA
    )
    blanks = {TWO_BETAS: two_betas.BLANK, BETA: [1.0] * 2 * arms, GAUSSIAN: [0.0] * WIDTH * arms}
    blank = np.array(blanks[kind])
    is_lazy = kind == BETA and not problem.restricts_arms
    return moments.new_overall(problem) | {
        "width": WIDTH,
        "kind": kind,
        "blank": blank,
        "beliefs": np.broadcast_to(blank, (groups, len(blank))),
        "lazy_rivals": np.broadcast_to(0.0, (groups, lazy_rivals.width(arms * is_lazy))),
        # A stored study goes by this to tell that a seed's choices have changed since it began.
        "sampler_version": 2 if is_lazy else 1,
    }


def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    row = state.beliefs[np.uint64(group)]
    if state.kind == TWO_BETAS:
        return int(draw.uniform(rng) >= two_betas.first_wins(row)), None
    if state.kind == BETA and not state.restricts_arms:
        return lazy_rivals.pick(row, state.lazy_rivals[np.uint64(group)], rng), None
    _draw_each(row, state.kind, state.overall, state.scores, rng)
    return best_allowed(state, rng), None


def propensity(state: Any, group: int, features: Any, arm: int) -> float:
    if state.kind != TWO_BETAS:
        return math.nan
    first = min(max(two_betas.first_wins(state.beliefs[group]), 0.0), 1.0)
    return 1 - first if arm else first


def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: None) -> None:
    row = state.beliefs[np.uint64(group)]
    if state.kind == GAUSSIAN:
        moments.note_overall(state, outcome)
        moments.add(state, row[WIDTH * arm :], outcome)
    elif state.kind == TWO_BETAS:
        two_betas.count_outcome(row, arm, outcome)
    else:
        lazy_rivals.count_outcome(row, state.lazy_rivals[np.uint64(group)], arm, outcome)


def absorb(state: Any, group: int, arm: int, sums: Any) -> None:
    row = state.beliefs[group]
    if state.kind == GAUSSIAN:
        moments.merge(state, row[WIDTH * arm :], sums)
        return
    row[2 * arm] += sums[SUM]
    row[2 * arm + 1] += sums[COUNT] - sums[SUM]
    if state.kind == TWO_BETAS:
        two_betas.forget(row)
    lazy_rivals.forget(state.lazy_rivals[group])


def reset(state: Any, group: int, context: int, intents: Any) -> None:
    for i in range(len(state.blank)):
        state.beliefs[group, i] = state.blank[i]
    lazy_rivals.forget(state.lazy_rivals[group])


def sums_of(state: Any, rows: Any) -> Any:
    """[row, arm, sum]"""
    if state.kind == GAUSSIAN:
        return rows.reshape(len(rows), state.arms, WIDTH)
    wins, losses = rows[:, 0 : 2 * state.arms : 2] - 1, rows[:, 1 : 2 * state.arms : 2] - 1
    return np.stack([wins + losses, wins, wins], axis=-1)


@seldom
def _draw_each(row: Any, kind: int, overall: Any, scores: Any, rng: Any) -> None:
    """A real mean has a flat prior, and each variance starts as that of all outcomes so far.

    So the choice does not depend on the outcome's units, and an arm whose first few outcomes
    happen to be equal is not taken for certain. Untried arms come first.
    """
    spread = moments.variance(overall)
    for arm in range(len(scores)):
        if kind == BETA:
            scores[arm] = draw.beta(rng, row[2 * arm], row[2 * arm + 1])
            continue
        sums = row[WIDTH * arm :]
        scores[arm] = moments.draw_mean(rng, sums[COUNT], sums[SUM], moments.scatter(sums) + spread)
