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

from . import two_betas


def new_beliefs(problem: Problem, groups: int) -> dict[str, Any]:
    arms, is_real = problem.arms, not problem.binary
    is_pair = problem.binary and arms == 2 and not problem.restricts_arms
    is_drawn = problem.binary and not is_pair
    blank = np.zeros(WIDTH * arms) if is_real else np.ones(2 * arms)
    blank = np.array(two_betas.BLANK) if is_pair else blank
    return moments.new_overall(problem) | {
        "width": WIDTH,
        # Two of these are None. numba does not compile what is under `if argument is not None`.
        "two_betas": is_pair or None,
        "gammas": np.zeros(2 * arms) if is_drawn else None,
        "real_means": is_real or None,
        "blank": blank,
        "beliefs": np.broadcast_to(blank, (groups, len(blank))),
        # A stored study goes by this to tell that a seed's choices have changed since it began.
        "sampler_version": 3 if is_drawn else 1,
    }


def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
    row = state.beliefs[np.uint64(group)]
    return _pick(state, row, rng, state.two_betas, state.gammas, state.real_means), None


def _pick(state: Any, row: Any, rng: Any, pair: Any, gammas: Any, real_means: Any) -> int:
    arm = 0
    if pair is not None:
        arm = int(draw.uniform(rng) >= two_betas.first_wins(row))
    if gammas is not None:
        draw.gammas(rng, row, gammas)
        arm = _greatest_odds(gammas, state.allowed_arms)
    if real_means is not None:
        _draw_means(row, state.overall, state.scores, rng)
        arm = best_allowed(state, rng)
    return arm


def propensity(state: Any, group: int, features: Any, arm: int) -> float:
    if state.two_betas is None:
        return math.nan
    first = min(max(two_betas.first_wins(state.beliefs[group]), 0.0), 1.0)
    return 1 - first if arm else first


def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: None) -> None:
    row = state.beliefs[np.uint64(group)]
    _observe(state, row, arm, outcome, state.two_betas, state.gammas, state.real_means)


def _observe(
    state: Any, row: Any, arm: int, outcome: float, pair: Any, gammas: Any, real_means: Any
) -> None:
    if pair is not None:
        two_betas.count_outcome(row, arm, outcome)
    if gammas is not None:
        # Both counts are written, because a write to an unpredictable place stalls later reads.
        wins = np.uint64(2 * arm)
        row[wins] += outcome
        row[wins + np.uint64(1)] += 1 - outcome
    if real_means is not None:
        moments.note_overall(state, outcome)
        moments.add(state, row[WIDTH * arm :], outcome)


def absorb(state: Any, group: int, arm: int, sums: Any) -> None:
    row = state.beliefs[group]
    if state.real_means is not None:
        moments.merge(state, row[WIDTH * arm :], sums)
        return
    row[2 * arm] += sums[SUM]
    row[2 * arm + 1] += sums[COUNT] - sums[SUM]
    if state.two_betas is not None:
        two_betas.forget(row)


def reset(state: Any, group: int, context: int, intents: Any) -> None:
    for i in range(len(state.blank)):
        state.beliefs[group, i] = state.blank[i]


def sums_of(state: Any, rows: Any) -> Any:
    """[row, arm, sum]"""
    if state.real_means:
        return rows.reshape(len(rows), state.arms, WIDTH)
    wins, losses = rows[:, 0 : 2 * state.arms : 2] - 1, rows[:, 1 : 2 * state.arms : 2] - 1
    return np.stack([wins + losses, wins, wins], axis=-1)


def _greatest_odds(gammas: Any, allowed: Any) -> int:
    """A Beta draw's odds are a ratio of two gammas. No branch on the best is predictable."""
    best, top = 0, 0.0
    arm: Any
    for arm in range(np.uint64(len(allowed))):
        odds = allowed[arm] * gammas[arm + arm] / gammas[arm + arm + np.uint64(1)]
        best, top = max(best, (odds > top) * int(np.int64(arm))), max(odds, top)
    return best


@seldom
def _draw_means(row: Any, overall: Any, scores: Any, rng: Any) -> None:
    """A real mean has a flat prior, and each variance starts as that of all outcomes so far.

    So the choice does not depend on the outcome's units, and an arm whose first few outcomes
    happen to be equal is not taken for certain. Untried arms come first.
    """
    spread = moments.variance(overall)
    for arm in range(len(scores)):
        sums = row[WIDTH * arm :]
        scores[arm] = moments.draw_mean(rng, sums[COUNT], sums[SUM], moments.scatter(sums) + spread)
