"""The fast path of a study. It is compiled once for each agent, with its functions inlined."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET, Units, score
from scmsim.compiler.intrinsics import borrowed
from scmsim.compiler.lists import blank_item, borrowed_items
from scmsim.model.domain import Array
from scmsim.play.delayed import Lag, postponed
from scmsim.play.inlining import Functions, is_arm
from scmsim.play.tally import Tally

#: What `played` holds for a unit whose choice was no allowed arm.
REFUSED = -1


def loop(agent: Functions) -> Callable[..., Any]:
    return _loop_of(*agent.on_units())


def _loop_of(choose: Callable[..., Any], learn: Callable[..., None]) -> Callable[..., Any]:
    learn_later = postponed(learn)

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        units: Units,
        first: int,
        count: int,
        marks: Array,
        looks: Array,
        tally: Tally,
        played: Array,
        lag: Lag | None,
        memos: Any,
    ) -> tuple[bool, Any, Any]:
        """Play trials `first` to `first + count`. The block holds `count` units for each lane.

        Regret is recorded at the `marks`, and the arms' sums too where `looks` gives a place for
        them. With a `lag`, `memos` is the list for the waiting units' arms and memos. Without one,
        numba drops those branches.
        """
        units, played, curve = borrowed(units), borrowed(played), borrowed(tally.curves[lane])
        total, sums = borrowed(tally.totals[lane]), borrowed(tally.sums[lane])
        if first == 0:
            tally.origins[lane] = units.rewards[0, lane * count]
        origin = tally.origins[lane]
        regret, realized, optimal = total[REGRET], total[REALIZED], total[OPTIMAL]
        trial, mark, offset = first, 0, lane * count - first
        while trial < first + count:
            while marks[mark] <= trial:
                mark += 1
            until = min(marks[mark], first + count)
            for unit in range(np.uint64(offset + trial), np.uint64(offset + until)):
                arm, memo = choose(state, units, unit, rng)
                if not is_arm(units, arm):
                    played[unit] = REFUSED
                    return False, arm, None
                played[unit] = arm
                if lag is None:
                    learn(state, units, unit, arm, memo, units.rewards[arm, unit])
                else:
                    learn_later(state, units, unit, np.int64(unit) - offset, arm, memo, lag, memos)
                gap, shortfall, best = score(units, unit, arm)
                regret, realized, optimal = regret + gap, realized + shortfall, optimal + best
                own, reward = np.uint64(arm), units.rewards[arm, unit] - origin
                sums[own, 0] += 1
                sums[own, 1] += reward
                sums[own, 2] += reward * reward
            trial = until
            curve[0, mark], curve[1, mark] = regret, optimal
            if looks[mark] >= 0:
                tally.realized_at_looks[lane, looks[mark]] = realized
                for other in range(len(sums)):
                    for part in range(3):
                        tally.sums_at_looks[lane, looks[mark], other, part] = sums[other, part]
        total[REGRET], total[REALIZED], total[OPTIMAL] = regret, realized, optimal
        return True, 0, None

    return drive


_again = _loop_of(
    lambda played, units, unit, rng: (played[unit], None),
    lambda played, units, unit, arm, memo, reward: None,
)


def score_played(
    units: Units, first: int, count: int, marks: Array, looks: Array, tally: Tally, played: Array
) -> None:
    """The same scoring, for the arms that each lane has `played` already."""
    arms = borrowed(played)
    for lane in range(len(tally.origins)):
        _again(arms, arms, lane, units, first, count, marks, looks, tally, played, None, None)


def delayed_loop(agent: Functions) -> Callable[..., Any]:
    """The loop with a `Lag`. It returns the list of memos, to be given back with the next block."""
    play, (choose, _) = loop(agent), agent.on_units()

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        units: Units,
        first: int,
        count: int,
        marks: Array,
        looks: Array,
        tally: Tally,
        played: Array,
        lag: Lag,
        kept: Any,
    ) -> tuple[bool, Any, Any]:
        # A plain list is far quicker, but only a typed one can go to Python and come back.
        of_its_type, fresh = [], List()
        if first < 0:  # Dead branch: it lets numba infer the memo's type.
            of_its_type.append(choose(state, units, np.uint64(0), rng))
        fresh.append([blank_item(of_its_type)] * (len(lag.waiting.keys) if first == 0 else 0))
        holder = fresh if kept is None else kept
        memos = borrowed_items(holder[0])
        valid, arm, _ = play(
            state, rng, lane, units, first, count, marks, looks, tally, played, lag, memos
        )
        return valid, arm, holder

    return drive
