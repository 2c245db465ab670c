"""One unit's choice by an index. The loops over many repetitions make the same choices.

Each choice takes the same stretch of its agent's stream, whatever it uses of it: a shared uniform,
one to break a tie, and then two for each arm.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from scmsim.bandit.indices.formula import SHARED_UNIFORM, Code, T
from scmsim.bandit.toolkit.moments import COUNT, SQUARES, SUM, units_in
from scmsim.engine.addressed_variates import normal_at
from scmsim.engine.noise import STEP, uniform_at
from scmsim.model.domain import Array

FOR_ALL, FOR_TIES, FIRST_UNIFORM, FIRST_NORMAL = range(1, 5)


#: Compiled code can raise only a fixed message. The arm's sums are left in the last `levels`.
NAN_INDEX, FAULT_ROWS = "An index is NaN.", 4


def report_nan(
    levels: Array, lane: Any, width: Any, n: float, total: float, squares: float
) -> None:
    first = np.uint64(len(levels)) - np.uint64(FAULT_ROWS) * width + lane
    levels[first], levels[first + width] = 1.0, n
    levels[first + width + width], levels[first + width + width + width] = total, squares
    raise FloatingPointError(NAN_INDEX)


def address_of(counter: Any, place: Any) -> Any:
    return counter + np.uint64(place) * STEP


def noise_at(counter: Any, place: Any) -> Any:
    return uniform_at(address_of(counter, place))


def advanced(counter: Any, arms: Any) -> Any:
    return counter + np.uint64(2 * arms + 2) * STEP


def among_ties(scores: Array, first: Any, stride: Any, arms: Any, top: float, counter: Any) -> int:
    """One at random of the arms that score `top`, without a branch."""
    ties = chosen = 0
    for arm in range(arms):
        ties += scores[first + np.uint64(arm) * stride] == top
    left = int(noise_at(counter, FOR_TIES) * ties)
    for arm in range(arms):
        left -= scores[first + np.uint64(arm) * stride] == top
        chosen += left >= 0
    return int(chosen)


@cache
def pick_by(code: Code) -> Callable[..., tuple[int, None]]:
    (of_group, of_sums, of_arm), tries_each_first = code.functions(), code.tries_each_first
    has_t, has_coin, has_uniform, has_normal = (
        name in code.inputs for name in ("t", "shared_uniform", "uniform", "normal")
    )

    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
        row, levels, counter = state.beliefs[np.uint64(group)], state.levels, rng[0]
        zero, one = np.uint64(0), np.uint64(1)
        for place in range(T):
            levels[place] = state.overall[place]
        levels[T] = units_in(row) if has_t else 0.0
        if has_coin:
            levels[SHARED_UNIFORM] = noise_at(counter, FOR_ALL)
        of_group(levels, zero, one)
        scores, arms = state.scores, np.uint64(state.arms)
        arm: Any
        for arm in range(arms):
            n, total, squares = row[arm, COUNT], row[arm, SUM], row[arm, SQUARES]
            uniform = (
                noise_at(counter, np.uint64(FIRST_UNIFORM) + arm + arm) if has_uniform else 0.0
            )
            address = address_of(counter, np.uint64(FIRST_NORMAL) + arm + arm)
            normal = normal_at(address, rng) if has_normal else 0.0
            of_sums(levels, zero, one, state.kept, zero, n, total, squares)
            score = of_arm(levels, zero, one, state.kept, zero, uniform, normal)
            scores[arm] = math.inf if tries_each_first and n == 0 else score
        rng[0] = advanced(counter, arms)
        top, best, ties = -math.inf, 0, 0
        for arm in range(arms):
            if state.restricts_arms and not state.allowed_arms[arm]:
                scores[arm] = math.nan  # It then ties with nothing, even if all others score -inf.
            elif scores[arm] > top:
                top, best, ties = scores[arm], int(np.int64(arm)), 1
            elif scores[arm] == top:
                best, ties = int(np.int64(arm)), ties + 1
            elif math.isnan(scores[arm]):
                report_nan(levels, zero, one, row[arm, COUNT], row[arm, SUM], row[arm, SQUARES])
        return among_ties(scores, zero, one, arms, top, counter) if ties > 1 else int(best), None

    pick.code = code  # type: ignore[attr-defined]
    return pick


def chance_among_ties(state: Any, group: int, features: Any, arm: int) -> float:
    """Just after a choice by an index that draws no noise."""
    ties = 0
    for score in state.scores:
        ties += score == state.scores[arm]
    return 1 / ties
