"""Step many repetitions of an index rule through each trial together, a lane each.

LLVM vectorises a loop over lanes only with unsigned indices, no call and no branch but a select.
So every array here is made of rows of `LANES` numbers, and the loops over a row have that length.
What the spare lanes compute is never read.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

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
from scmsim.bandit.toolkit.moments import ORIGIN
from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET, Units, reward_of, score
from scmsim.compiler.intrinsics import borrowed
from scmsim.compiler.jit import seldom
from scmsim.engine.addressed_variates import normal_at, usual_normal_at
from scmsim.engine.assembly import aligned
from scmsim.model.domain import Array
from scmsim.play.tally import Tally

LANES = 64
_ZERO, _ONE, _TWO, _WIDTH = np.array([0, 1, 2, LANES], np.uint64)
# Where the rows of `room` start. From _FRESH on it holds `of_sums` of the arm just played.
_TOP, _BEST, _OUTCOME, _N, _SUM, _SQUARES, _FRESH = np.arange(7, dtype=np.uint64) * _WIDTH
_GROUP, _PLAYED, _SPARE = np.arange(3, dtype=np.uint64) * _WIDTH
_ORIGIN, _T, _COIN = np.array([ORIGIN, T, SHARED_UNIFORM], np.uint64) * _WIDTH
#: _BEST adds up this plus the arm's number, for each arm on top.
_FOR_EACH = 2.0**20


class Batch(NamedTuple):
    """What up to `LANES` repetitions carry from trial to trial, and their scratch space."""

    beliefs: Array  # [lane, group, arm, sum]
    kept: Array  # [lane, group, its t and then each arm's `of_sums`]
    #: The same of each lane's present group, as rows. With one group it is all that is used.
    present: Array
    levels: Array
    counters: Array
    scores: Array
    room: Array
    places: Array

    @classmethod
    def around(cls, beliefs: Array, levels: int, code: Code) -> "Batch":
        lanes, groups, arms, _ = beliefs.shape
        size, (counters, places) = 1 + arms * code.kept, (_rows(n).view(np.uint64) for n in (1, 3))
        kept, room = np.zeros((lanes, groups, size)), _rows(6 + code.kept)
        return cls(beliefs, kept, _rows(size), _rows(levels), counters, _rows(arms), room, places)


def _rows(count: int) -> Array:
    rows = aligned(count * LANES)
    rows[:] = 0
    return rows


@cache
def compiled_loop(code: Code) -> Callable[..., None]:
    (of_group, of_sums, of_arm), per_arm = code.functions(), np.uint64(code.kept)
    has_coin, has_uniform, has_normal = (
        name in code.inputs for name in ("shared_uniform", "uniform", "normal")
    )
    tries_each_first = code.tries_each_first

    def start(batch: Batch) -> None:
        _, kept, present, levels, _, _, room, _ = batch
        of_group(levels, _ZERO, _WIDTH)
        of_sums(levels, _ZERO, _WIDTH, room, _FRESH, np.float64(0), np.float64(0), np.float64(0))
        for row in range(kept.shape[2]):
            blank = room[np.int64(_FRESH) + (row - 1) % np.int64(per_arm) * LANES] if row else 0.0
            for lane in range(len(kept)):
                present[row * LANES + lane] = blank
                for group in range(kept.shape[1]):
                    kept[lane, group, row] = blank

    def rank(batch: Batch, lanes: Array, filled: Any, arms: Any) -> None:
        """Score the arms, and find those on top. A NaN is counted among them."""
        _, _, present, levels, counters, scores, room, places = batch
        lane: Any
        arm: Any
        for lane in range(filled):
            levels[_T + lane], room[_TOP + lane], room[_BEST + lane] = present[lane], -math.inf, 0
            if has_coin:
                levels[_COIN + lane] = noise_at(counters[lane], FOR_ALL)
            of_group(levels, lane, _WIDTH)
        if has_normal:
            _draw_normals(counters, scores, places[_SPARE:], lanes, filled, arms)
        for arm in range(arms):
            own, row = (_ONE + arm * per_arm) * _WIDTH, arm * _WIDTH
            place = np.uint64(FIRST_UNIFORM) + _TWO * arm
            for lane in range(filled):
                uniform = noise_at(counters[lane], place) if has_uniform else 0.0
                normal = scores[row + lane] if has_normal else 0.0
                index = of_arm(levels, lane, _WIDTH, present, own + lane, uniform, normal)
                top = room[_TOP + lane]
                scores[row + lane], room[_TOP + lane] = index, index if index > top else top
        for arm in range(arms):
            for lane in range(filled):
                is_lower = scores[arm * _WIDTH + lane] < room[_TOP + lane]
                room[_BEST + lane] += 0.0 if is_lower else _FOR_EACH + arm

    def keep(batch: Batch, lanes: Array, filled: Any, arms: Any) -> None:
        """Bring what is kept of the arms just played up to date."""
        _, kept, present, levels, counters, _, room, places = batch
        lane: Any
        row: Any
        for lane in range(filled):
            n, total, squares = room[_N + lane], room[_SUM + lane], room[_SQUARES + lane]
            of_sums(levels, lane, _WIDTH, room, _FRESH + lane, n, total, squares)
            outcome = room[_OUTCOME + lane]
            levels[lane] += 1
            levels[_WIDTH + lane] += outcome
            levels[_TWO * _WIDTH + lane] += outcome * outcome
            counters[lane] = advanced(counters[lane], arms)
            present[lane] += 1
        for lane in lanes:
            group, own = places[_GROUP + lane], _ONE + places[_PLAYED + lane] * per_arm
            if kept.shape[1] > 1:
                kept[lane, group, 0] = present[lane]
                for row in range(per_arm):
                    kept[lane, group, own + row] = room[_FRESH + row * _WIDTH + lane]
            else:
                for row in range(per_arm):
                    present[(own + row) * _WIDTH + lane] = room[_FRESH + row * _WIDTH + lane]

    def play(
        units: Units,
        groups: Array,
        lanes: Array,
        starts: Array,
        first: int,
        count: int,
        marks: Array,
        tally: Tally,
        anchored: bool,
        batch: Batch,
    ) -> None:
        """Trials `first` to `first + count` of the running `lanes`, whose units are at `starts`."""
        units, groups, tally = borrowed(units), borrowed(groups), borrowed(tally)
        lanes, starts = borrowed(lanes), borrowed(starts.view(np.uint64))
        beliefs, kept, present, levels, counters, scores, room, places = batch = borrowed(batch)
        # LLVM would unroll a loop of a constant length, and then not vectorise it.
        filled, arms, mark = (
            lanes[-1] + np.uint64(8) & ~np.uint64(7),
            np.uint64(beliefs.shape[2]),
            0,
        )
        least_t = np.float64(arms) if tries_each_first else 0.0
        arm: Any
        row: Any
        if first == 0:
            start(batch)
            for lane in lanes:
                tally.origins[lane] = reward_of(units, starts[lane], _ZERO)
        for trial in range(first, first + count):
            step = np.uint64(trial - first)
            if kept.shape[1] > 1:
                for lane in lanes:
                    places[_GROUP + lane] = group = np.uint64(groups[starts[lane] + step])
                    present[lane] = kept[lane, group, 0]
                    for arm in range(arms):
                        for row in range(per_arm):
                            at = _ONE + arm * per_arm + row
                            present[at * _WIDTH + lane] = kept[lane, group, at]
            rank(batch, lanes, filled, arms)
            for lane in lanes:
                unit, group = starts[lane] + step, places[_GROUP + lane]
                arm = np.uint64(np.int64(room[_BEST + lane] - _FOR_EACH))
                if (arm >= arms) | (present[lane] < least_t):
                    own = beliefs[lane, group]
                    arm = _settled(own, levels, scores, lane, counters[lane], tries_each_first)
                reward = reward_of(units, unit, arm)
                gap, shortfall, is_best = score(units, unit, arm, reward)
                tally.totals[lane, REGRET] += gap
                tally.totals[lane, REALIZED] += shortfall
                tally.totals[lane, OPTIMAL] += is_best
                _add(tally.sums[lane, arm], reward - tally.origins[lane])
                if not anchored and trial == 0:
                    levels[_ORIGIN + lane] = reward
                room[_OUTCOME + lane] = outcome = reward - levels[_ORIGIN + lane]
                sums = _add(beliefs[lane, group, arm], outcome)
                room[_N + lane], room[_SUM + lane], room[_SQUARES + lane] = sums
                places[_PLAYED + lane] = arm
            keep(batch, lanes, filled, arms)
            while marks[mark] <= trial:
                mark += 1
            if marks[mark] == trial + 1:
                for lane in lanes:
                    tally.curves[lane, 0, mark] = tally.totals[lane, REGRET]
                    tally.curves[lane, 1, mark] = tally.totals[lane, OPTIMAL]

    return play


def _add(sums: Array, outcome: float) -> tuple[float, float, float]:
    sums[0], sums[1], sums[2] = added = sums[0] + 1, sums[1] + outcome, sums[2] + outcome * outcome
    return added


def _draw_normals(
    counters: Array, out: Array, spare: Array, lanes: Array, filled: Any, arms: Any
) -> None:
    lane: Any
    arm: Any
    for arm in range(arms):
        place, row, unusual = np.uint64(FIRST_NORMAL) + _TWO * arm, arm * _WIDTH, 0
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
        at = arm * _WIDTH + lane
        if tries_each_first and sums[arm, 0] == 0:
            scores[at] = math.inf
        elif math.isnan(scores[at]):
            report_nan(levels, lane, _WIDTH, sums[arm, 0], sums[arm, 1], sums[arm, 2])
        top = max(top, scores[at])
    return np.uint64(among_ties(scores, lane, _WIDTH, arms, top, counter))
