"""The fast path of a study. It is compiled once for each agent, with its functions inlined."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET, Units, reward_of, score
from scmsim.compiler.intrinsics import blank_item, borrowed, borrowed_items
from scmsim.model.domain import Array
from scmsim.play.delayed import Lag, postponed
from scmsim.play.inlining import Functions, is_arm
from scmsim.play.tally import Tally, note_mark

#: What `played` holds for a unit whose choice was no allowed arm.
REFUSED = -1


def loop(agent: Functions) -> Callable[..., Any]:
    choose, learn = agent.on_units()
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
        units, played, tally = borrowed(units), borrowed(played), borrowed(tally)
        total, sums = tally.totals[lane], tally.sums[lane]
        if first == 0:
            tally.origins[lane] = reward_of(units, np.uint64(lane * count), np.uint64(0))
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
                own, played[unit] = np.uint64(arm), arm
                reward = reward_of(units, unit, own)
                if lag is None:
                    learn(state, units, unit, arm, memo, reward)
                else:
                    learn_later(state, units, unit, np.int64(unit) - offset, arm, memo, lag, memos)
                gap, shortfall, best = score(units, unit, own, reward)
                regret, realized, optimal = regret + gap, realized + shortfall, optimal + best
                reward -= origin
                sums[own, 0] += 1
                sums[own, 1] += reward
                sums[own, 2] += reward * reward
            trial = until
            total[REGRET], total[REALIZED], total[OPTIMAL] = regret, realized, optimal
            note_mark(tally, np.uint64(lane), mark, looks[mark])
        return True, 0, None

    return drive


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
