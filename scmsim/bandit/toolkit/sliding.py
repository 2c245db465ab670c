"""Sums over the latest outcomes alone, of whichever groups.

A rule adds `new_window` to its state, and takes `observe` and `reset` as its steps, as `UCB1` does.
"""

from typing import Any

import numpy as np

from scmsim.bandit.agent import Problem
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, SQUARES, SUM

_GROUP, _ARM, _OUTCOME = range(3)


def new_window(problem: Problem, groups: int, window: int) -> dict[str, Any]:
    """An outcome from before its group was emptied has left the sums already."""
    size = min(window, problem.horizon + problem.prior_size)
    return {
        "recent": np.zeros((size, 3)),
        "outcomes": np.zeros(1, np.int64),
        "emptied_at": np.zeros(groups, np.int64),
    }


def observe(state: Any, group: int, features: Any, arm: int, outcome: float, memo: Any) -> None:
    now, size = state.outcomes[0], len(state.recent)
    old = state.recent[now % size]
    if now - size >= state.emptied_at[int(old[_GROUP])]:
        sums, value = state.beliefs[int(old[_GROUP]), int(old[_ARM])], old[_OUTCOME]
        sums[COUNT] -= 1
        sums[SUM] = (sums[SUM] - value) * (sums[COUNT] > 0)
        sums[SQUARES] = (sums[SQUARES] - value * value) * (sums[COUNT] > 0)
    moments.note_overall(state, outcome)
    moments.add(state, state.beliefs[group, arm], outcome)
    old[_GROUP], old[_ARM], old[_OUTCOME] = group, arm, outcome - state.overall[ORIGIN]
    state.outcomes[0] = now + 1


def reset(state: Any, group: int, context: int, intents: Any) -> None:
    state.beliefs[group] = 0
    state.emptied_at[group] = state.outcomes[0]
