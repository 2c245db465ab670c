"""Choose an arm in each lane of a batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit.indices.formula import SHARED_UNIFORM, Code, T
from scmsim.bandit.indices.picking import (
    FIRST_NORMAL,
    FIRST_UNIFORM,
    FOR_ALL,
    address_of,
    advanced,
    among_ties,
    noise_at,
    report_nan,
)
from scmsim.compiler.jit import seldom
from scmsim.engine.addressed_variates import normal_at, usual_normal_at
from scmsim.model.domain import Array
from scmsim.play.indices.batch import (
    BEST,
    FIRST_ARM,
    GROUP,
    OUTCOMES,
    PLAYED,
    SPARE,
    TOP,
    TWO,
    UNTRIED,
    WIDTH,
    Batch,
)

_T, _COIN = np.array([T, SHARED_UNIFORM], np.uint64) * WIDTH
#: BEST adds up this plus the arm's number, for each arm on top.
_FOR_EACH = 2.0**20


def choosing(code: Code) -> Callable[..., None]:
    (of_group, _, of_arm), per_arm = code.functions(), np.uint64(code.kept)
    has_coin, has_uniform, has_normal = (
        name in code.inputs for name in ("shared_uniform", "uniform", "normal")
    )
    tries_each_first = code.tries_each_first

    def rank(batch: Batch, lanes: Array, filled: Any, arms: Any) -> None:
        """Score the arms, and find those on top. A NaN is counted among them."""
        _, _, present, levels, counters, scores, room, places = batch
        lane: Any
        arm: Any
        for lane in range(filled):
            levels[_T + lane] = present[OUTCOMES * WIDTH + lane]
            room[TOP + lane], room[BEST + lane] = -math.inf, 0
            if has_coin:
                levels[_COIN + lane] = noise_at(counters[lane], FOR_ALL)
            of_group(levels, lane, WIDTH)
        if has_normal:
            _draw_normals(counters, scores, places[SPARE:], lanes, filled, arms)
        for arm in range(arms):
            own, row = (FIRST_ARM + arm * per_arm) * WIDTH, arm * WIDTH
            place = np.uint64(FIRST_UNIFORM) + TWO * arm
            for lane in range(filled):
                uniform = noise_at(counters[lane], place) if has_uniform else 0.0
                normal = scores[row + lane] if has_normal else 0.0
                index = of_arm(levels, lane, WIDTH, present, own + lane, uniform, normal)
                top = room[TOP + lane]
                scores[row + lane], room[TOP + lane] = index, index if index > top else top
        for arm in range(arms):
            for lane in range(filled):
                is_lower = scores[arm * WIDTH + lane] < room[TOP + lane]
                room[BEST + lane] += 0.0 if is_lower else _FOR_EACH + arm

    def choose(batch: Batch, lanes: Array, filled: Any) -> None:
        """Leaves the arms in PLAYED."""
        beliefs, _, present, levels, counters, scores, room, places = batch
        arms, unsettled = np.uint64(beliefs.shape[2]), 0
        rank(batch, lanes, filled, arms)
        lane: Any
        for lane in range(filled):
            is_open = tries_each_first & (present[UNTRIED * WIDTH + lane] > 0)
            best = min(room[BEST + lane] - _FOR_EACH, _FOR_EACH)
            places[PLAYED + lane] = arm = arms if is_open else np.uint64(np.int32(best))
            unsettled += int(arm >= arms)
        if unsettled:
            for lane in lanes:
                if places[PLAYED + lane] >= arms:
                    own = beliefs[lane, places[GROUP + lane]]
                    arm = _settled(own, levels, scores, lane, counters[lane], tries_each_first)
                    places[PLAYED + lane] = arm
        for lane in range(filled):
            counters[lane] = advanced(counters[lane], arms)

    return choose


def _draw_normals(
    counters: Array, out: Array, spare: Array, lanes: Array, filled: Any, arms: Any
) -> None:
    lane: Any
    arm: Any
    for arm in range(arms):
        place, row, unusual = np.uint64(FIRST_NORMAL) + TWO * arm, arm * WIDTH, 0
        for lane in range(filled):
            out[row + lane] = z = usual_normal_at(address_of(counters[lane], place))
            unusual += z == 0
        if unusual:
            for lane in lanes:
                if out[row + lane] == 0:
                    out[row + lane] = normal_at(address_of(counters[lane], place), spare)


@seldom
def _settled(
    sums: Array, levels: Array, scores: Array, lane: Any, counter: Any, tries_each_first: bool
) -> Any:
    """The arm of a lane that has a tie, a NaN or an untried arm."""
    top, arms = -math.inf, np.uint64(len(sums))
    arm: Any
    for arm in range(arms):
        at = arm * WIDTH + lane
        if tries_each_first and sums[arm, 0] == 0:
            scores[at] = math.inf
        elif math.isnan(scores[at]):
            report_nan(levels, lane, WIDTH, sums[arm, 0], sums[arm, 1], sums[arm, 2])
        top = max(top, scores[at])
    return np.uint64(among_ties(scores, lane, WIDTH, arms, top, counter))
