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
from scmsim.engine.noise import STEP, uniform_at
from scmsim.engine.normal import normal_quantile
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


def noise_at(counter: Any, place: Any) -> Any:
    return uniform_at(counter + np.uint64(place) * STEP)


def advanced(counter: Any, arms: Any) -> Any:
    return counter + np.uint64(2 * arms + 2) * STEP


def among_ties(scores: Array, first: Any, stride: Any, top: float, ties: Any, counter: Any) -> int:
    """One at random of the `ties` arms that score `top`."""
    arm, left = -1, int(noise_at(counter, FOR_TIES) * ties)
    while left >= 0:
        arm += 1
        left -= scores[first + np.uint64(arm) * stride] == top
    return arm


@cache
def pick_by(code: Code) -> Callable[..., tuple[int, None]]:
    of_group, of_arm = code.functions()
    has_t, has_coin, has_uniform, has_normal = (
        name in code.inputs for name in ("t", "shared_uniform", "uniform", "normal")
    )

    def pick(state: Any, group: int, features: Any, rng: Any) -> tuple[int, None]:
        row, levels, counter = state.beliefs[np.uint64(group)], state.levels, rng[0]
        zero, one = np.uint64(0), np.uint64(1)
        rng[0] = advanced(counter, state.arms)
        for place in range(T):
            levels[place] = state.overall[place]
        levels[T] = units_in(row) if has_t else 0.0
        if has_coin:
            levels[SHARED_UNIFORM] = noise_at(counter, FOR_ALL)
        of_group(levels, zero, one)
        best, top, ties = 0, -math.inf, 0
        for arm in range(state.arms):
            n, total, squares = row[arm, COUNT], row[arm, SUM], row[arm, SQUARES]
            uniform = noise_at(counter, FIRST_UNIFORM + 2 * arm) if has_uniform else 0.0
            normal = 0.0
            if has_normal:
                normal = normal_quantile(noise_at(counter, FIRST_NORMAL + 2 * arm))
            score = of_arm(levels, zero, one, n, total, squares, uniform, normal)
            if state.restricts_arms and not state.allowed_arms[arm]:
                score = math.nan  # It then ties with nothing, even if all others score -inf.
            elif math.isnan(score):
                report_nan(levels, zero, one, n, total, squares)
            state.scores[arm] = score
            ties = 1 if score > top else ties + (score == top)
            best, top = arm if score >= top else best, score if score > top else top
        if ties > 1:
            best = among_ties(state.scores, zero, one, top, ties, counter)
        return best, None

    pick.code = code  # type: ignore[attr-defined]
    return pick


def chance_among_ties(state: Any, group: int, features: Any, arm: int) -> float:
    """Just after a choice by an index that draws no noise."""
    ties = 0
    for score in state.scores:
        ties += score == state.scores[arm]
    return 1 / ties
