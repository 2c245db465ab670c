"""The generalised likelihood ratio test for a change in an arm's mean.

It is that of Besson, Kaufmann, Maillard and Seznec 2022, but tries only some places for the change:
for each power of two, its last few multiples. So a test takes constant time on average.
"""

import math
from typing import Any

import numpy as np

from scmsim.bandit import Problem, seldom
from scmsim.bandit.toolkit.moments import COUNT, SQUARES, SUM, WIDTH

from .divergence import divergence

_PLACES = 4
#: Places of a level are tried this many times in the span between two of them.
_TRIES_A_SPAN = 4
#: Without bounds the variance is estimated, which takes some outcomes.
_FEWEST_UNBOUNDED = 12


def new_test(problem: Problem, groups: int) -> dict[str, Any]:
    bounds = (0.0, 1.0) if problem.binary else problem.bounds
    levels = (problem.horizon + problem.prior_size).bit_length()
    return {
        "since_restart": np.zeros((groups, problem.arms, WIDTH + 1)),
        "sums_at_places": np.zeros((groups, problem.arms, levels, _PLACES)),
        "test_least": bounds[0] if bounds else 0.0,
        "test_reach": bounds[1] - bounds[0] if bounds else 0.0,
        "log_confidence": math.log(max(problem.horizon, 100)) / 2,
    }


def shows_change(state: Any, group: int, arm: int, outcome: float) -> bool:
    """Take in the arm's next outcome."""
    own, marks = state.since_restart[group, arm], state.sums_at_places[group, arm]
    if not own[COUNT]:
        own[WIDTH] = state.test_least if state.test_reach else outcome
    value = (outcome - own[WIDTH]) / (state.test_reach or 1.0)
    own[COUNT], own[SUM], own[SQUARES] = own[COUNT] + 1, own[SUM] + value, own[SQUARES] + value**2
    n, mean = int(own[COUNT]), own[SUM] / own[COUNT]
    spread = mean * (1 - mean) if state.test_reach else own[SQUARES] / n - mean**2
    is_testable = spread > 0 and (state.test_reach > 0 or n >= _FEWEST_UNBOUNDED)
    level = 0
    while level < len(marks) and 1 << level <= n and n * _TRIES_A_SPAN % (1 << level) == 0:
        latest = n >> level
        if latest << level == n:
            marks[level, latest % _PLACES] = own[SUM]
        end = latest + 1 if is_testable else 0
        for place in range(max(latest - _PLACES + 1, 1), end):
            before, total = place << level, marks[level, place % _PLACES]
            # Pearson's χ² bounds the statistic, and needs no logarithm.
            excess = (total - before * mean) ** 2 * n
            may_be = before < n and excess > state.log_confidence * spread * before * (n - before)
            if may_be and _is_significant(state, own, before, total, excess / spread):
                return True
        level += 1
    return False


@seldom
def _is_significant(state: Any, own: Any, before: int, total: float, excess: float) -> bool:
    n, mean = own[COUNT], own[SUM] / own[COUNT]
    if state.test_reach:
        statistic = before * divergence(total / before, mean)
        statistic += (n - before) * divergence((own[SUM] - total) / (n - before), mean)
    else:
        statistic = -n / 2 * math.log(max(1 - excess / (n * before * (n - before)), 1e-300))
    return bool(statistic >= 1.5 * math.log(n) + state.log_confidence)
