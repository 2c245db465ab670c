"""Step many repetitions of an index rule through each trial together, a lane each.

LLVM vectorises a loop over lanes only with unsigned indices, no call and no branch but a select.
These loops fill in `played` and the rule's state. The choices are scored afterwards.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from scmsim.bandit.indices.formula import SHARED_UNIFORM, Code, T
from scmsim.bandit.indices.picking import (
    FIRST_NORMAL,
    FIRST_UNIFORM,
    FOR_ALL,
    FOR_TIES,
    address_of,
    advanced,
    among_ties,
    noise_at,
    report_nan,
)
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, SQUARES, SUM
from scmsim.compiler.intrinsics import borrowed
from scmsim.engine.variates import normal_at, normals_in_numpy, usual_normal_at
from scmsim.model.domain import Array

LANES = 64
# The rows of `own`, which has a number for each arm and lane, and of `leading`.
_N, _SUM, _SQUARES, _NORMAL, _SCORE, OWN_ROWS = range(6)
_TOP, _TIES, _BEST, _OUTCOME, LEADING_ROWS = range(5)


@cache
def compiled_loop(code: Code) -> Callable[..., None]:
    of_group, of_arm = code.functions()
    has_t, has_coin, has_uniform, has_normal, has_squares = (
        name in code.inputs for name in ("t", "shared_uniform", "uniform", "normal", "_squares")
    )

    def play(
        groups: Array,
        rewards: Array,
        offset: int,
        count: int,
        anchored: bool,
        beliefs: Array,
        counters: Array,
        levels: Array,
        played: Array,
        own: Array,
        leading: Array,
        places: Array,
    ) -> None:
        """`beliefs` is [lane, group, arm]. Every other row of numbers has `LANES` places."""
        groups, rewards, played = borrowed(groups), borrowed(rewards), borrowed(played)
        counters, levels, leading = borrowed(counters), borrowed(levels), borrowed(leading)
        own, places, sums = borrowed(own), borrowed(places), borrowed(beliefs.reshape(-1))
        lanes, arms, width = np.uint64(len(beliefs)), np.uint64(beliefs.shape[2]), np.uint64(LANES)
        one, two, three, span = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(count)
        # Whole vectors are quicker than a remainder. What the spare lanes compute is never read.
        filled = (lanes + np.uint64(7)) & ~np.uint64(7)
        n, total, squares, scores = own[_N], own[_SUM], own[_SQUARES], own[_SCORE]
        normals, starts, spare = own[_NORMAL], places[0], places[1]
        top, ties = np.uint64(_TOP * LANES), np.uint64(_TIES * LANES)
        best, outcome = np.uint64(_BEST * LANES), np.uint64(_OUTCOME * LANES)
        t, origin = np.uint64(T * LANES), np.uint64(ORIGIN * LANES)
        group_count = np.uint64(beliefs.shape[1])
        arm: Any
        for trial in range(span):
            for lane in range(lanes):
                group = np.uint64(groups[lane * span + trial])
                starts[lane] = (lane * group_count + group) * arms * three
            for lane in range(filled):
                levels[t + lane], leading[top + lane], leading[ties + lane] = 0.0, -math.inf, 0.0
            for arm in range(arms):
                for lane in range(lanes):
                    at, to = starts[lane] + arm * three, arm * filled + lane
                    n[to], total[to] = sums[at], sums[at + one]
                    if has_squares:
                        squares[to] = sums[at + two]
            if has_t:
                for arm in range(arms):
                    for lane in range(filled):
                        levels[t + lane] += n[arm * filled + lane]
            if has_coin:
                for lane in range(filled):
                    coin = noise_at(counters[lane], FOR_ALL)
                    levels[np.uint64(SHARED_UNIFORM * LANES) + lane] = coin
            if has_normal:
                for arm in range(arms):
                    place = np.uint64(FIRST_NORMAL) + two * arm
                    for lane in range(filled):
                        normals[arm * filled + lane] = usual_normal_at(
                            address_of(counters[lane], place)
                        )
                    for lane in range(lanes):
                        if normals[arm * filled + lane] == 0:
                            address = address_of(counters[lane], place)
                            normals[arm * filled + lane] = normal_at(address, spare)
            for lane in range(filled):
                of_group(levels, lane, width)
            for arm in range(arms):
                for lane in range(filled):
                    at, place = arm * filled + lane, np.uint64(FIRST_UNIFORM) + two * arm
                    uniform = noise_at(counters[lane], place) if has_uniform else 0.0
                    normal = normals[at] if has_normal else 0.0
                    spread = squares[at] if has_squares else 0.0
                    scores[at] = of_arm(
                        levels, lane, width, n[at], total[at], spread, uniform, normal
                    )
                for lane in range(filled):
                    score, highest = scores[arm * filled + lane], leading[top + lane]
                    tied, former = leading[ties + lane], leading[best + lane]
                    tied = 1.0 if score > highest else tied + (1.0 if score == highest else 0.0)
                    leading[best + lane] = np.float64(arm) if score >= highest else former
                    # A NaN stays on top, and counts as a tie so that it is looked at.
                    highest = score if (score > highest) | (score != score) else highest
                    leading[top + lane] = highest
                    leading[ties + lane] = 2.0 if highest != highest else tied
            for lane in range(lanes):
                arm = np.uint64(np.int32(leading[best + lane]))
                if leading[ties + lane] > 1:
                    highest, tied = leading[top + lane], leading[ties + lane]
                    for other in range(arms if math.isnan(highest) else np.uint64(0)):
                        if math.isnan(scores[other * filled + lane]):
                            at = starts[lane] + other * three
                            report_nan(
                                levels, lane, width, sums[at], sums[at + one], sums[at + two]
                            )
                    arm = np.uint64(among_ties(scores, lane, filled, highest, tied, counters[lane]))
                unit = lane * span + trial
                played[unit], reward = arm, rewards[arm, np.uint64(offset) + unit]
                if not anchored and levels[lane] == 0:
                    levels[origin + lane] = reward
                reward -= levels[origin + lane]
                at, leading[outcome + lane] = starts[lane] + arm * three, reward
                sums[at] += 1
                sums[at + one] += reward
                sums[at + two] += reward * reward
            for lane in range(filled):
                reward = leading[outcome + lane]
                levels[lane] += 1
                levels[width + lane] += reward
                levels[two * width + lane] += reward * reward
                counters[lane] = advanced(counters[lane], arms)

    return play


@np.errstate(all="ignore")
def play_in_numpy(
    code: Code,
    groups: Array,
    rewards: Array,
    offset: int,
    count: int,
    anchored: bool,
    beliefs: Array,
    counters: Array,
    levels: Array,
    played: Array,
) -> None:
    """The same choices, bit for bit, with nothing to compile. `levels` is [row, lane]."""
    of_group, of_arm = code.functions(on_arrays=True)
    lanes, arms, rows = np.arange(len(counters)), beliefs.shape[2], levels[..., None]
    places, zero, one = 2 * np.arange(arms), np.uint64(0), np.uint64(1)
    for units in lanes * count + np.arange(count)[:, None]:
        group, uniform, normal = groups[units], 0.0, 0.0
        n, total, squares = np.moveaxis(beliefs[lanes, group], 2, 0)
        levels[T] = n.sum(axis=1)
        if "shared_uniform" in code.inputs:
            levels[SHARED_UNIFORM] = noise_at(counters, FOR_ALL)
        if "uniform" in code.inputs:
            uniform = noise_at(counters[:, None], FIRST_UNIFORM + places)
        if "normal" in code.inputs:
            normal = normals_in_numpy(address_of(counters[:, None], FIRST_NORMAL + places))  # type: ignore[assignment]
        of_group(rows, zero, one)
        scores = np.zeros(n.shape) + of_arm(rows, zero, one, n, total, squares, uniform, normal)
        top = scores.max(axis=1, keepdims=True)
        if np.isnan(top).any():
            arm, lane = np.argwhere(np.isnan(scores.T))[0]
            own = beliefs[lane, group[lane], arm]
            report_nan(levels[:, lane], zero, one, *own)
        tied = (scores == top).cumsum(axis=1)
        drawn = (noise_at(counters, FOR_TIES) * tied[:, -1]).astype(np.int64)
        arm = played[units] = (tied > drawn[:, None]).argmax(axis=1)
        reward = rewards[arm, offset + units]
        if not anchored:
            levels[ORIGIN] = np.where(levels[COUNT] == 0, reward, levels[ORIGIN])
        added = np.ones((3, len(lanes)))
        added[SUM] = reward - levels[ORIGIN]
        added[SQUARES] = added[SUM] * added[SUM]
        beliefs[lanes, group, arm] += added.T
        levels[:ORIGIN] += added
        counters[:] = advanced(counters, arms)
