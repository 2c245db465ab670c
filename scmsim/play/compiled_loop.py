"""The fast path of a study. It is compiled once for each agent, with its functions inlined."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.bandit.stopping import is_stop
from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET, Units, reward_of, score
from scmsim.compiler.intrinsics import blank_item, borrowed, borrowed_items
from scmsim.model.domain import Array
from scmsim.play.delayed import Lag, postponed
from scmsim.play.inlining import Functions, is_arm
from scmsim.play.tally import Tally


def loop(agent: Functions) -> Callable[..., Any]:
    choose, learn = agent.on_units()
    learn_later = postponed(learn)

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        units: Units,
        starts: Array,
        first: int,
        count: int,
        marks: Array,
        tally: Tally,
        played: Array,
        lag: Lag | None,
        holder: Any,
    ) -> tuple[bool, Any, None]:
        """Play trials `first` to `first + count`, whose units begin at `starts[lane]`.

        Regret is recorded at the `marks`. With a `lag`, `holder` has the list for the waiting
        units' arms and memos. Without one, numba drops those branches.
        """
        if starts[lane] < 0:
            return True, 0, None
        units, played, curve = borrowed(units), borrowed(played), borrowed(tally.curves[lane])
        total, sums = borrowed(tally.totals[lane]), borrowed(tally.sums[lane])
        if lag is not None:
            memos = borrowed_items(holder[0])
        if first == 0:
            tally.origins[lane] = reward_of(units, np.uint64(starts[lane]), np.uint64(0))
        origin = tally.origins[lane]
        regret, realized, optimal = total[REGRET], total[REALIZED], total[OPTIMAL]
        trial, mark, offset = first, 0, starts[lane] - first
        while trial < first + count:
            while marks[mark] <= trial:
                mark += 1
            until = min(marks[mark], first + count)
            for unit in range(np.uint64(offset + trial), np.uint64(offset + until)):
                arm, memo = choose(state, units, unit, rng)
                if not is_arm(units, arm):
                    # This may be a stop. Python reads the code, and tells that from a mistake.
                    total[REGRET], total[REALIZED], total[OPTIMAL] = regret, realized, optimal
                    tally.trials[lane], tally.recommended[lane] = np.int64(unit) - offset, arm
                    return is_stop(arm), arm, None
                own, played[unit] = np.uint64(arm), arm
                reward = reward_of(units, unit, own)
                if lag is None:
                    learn(state, units, unit, arm, memo, reward)
                else:
                    now = np.int64(unit) - offset
                    learn_later(state, units, unit, lane, now, arm, memo, lag, memos)
                gap, shortfall, best = score(units, unit, own, reward)
                regret, realized, optimal = regret + gap, realized + shortfall, optimal + best
                reward -= origin
                sums[own, 0] += 1
                sums[own, 1] += reward
                sums[own, 2] += reward * reward
            trial = until
            curve[0, mark], curve[1, mark] = regret, optimal
        total[REGRET], total[REALIZED], total[OPTIMAL] = regret, realized, optimal
        return True, 0, None

    return drive


def memo_list(agent: Functions) -> Callable[..., Any]:
    """Makes the `holder` of a loop with a lag. Only compiled code knows the type of a memo."""
    choose, _ = agent.on_units()

    def drive(state: Any, rng: Array, lane: int, units: Units, size: int) -> tuple[bool, int, Any]:
        # A plain list is far quicker, but only a typed one can go to Python and come back.
        of_its_type, holder = [], List()
        if size < 0:  # Dead branch: it lets numba infer the memo's type.
            of_its_type.append(choose(state, units, np.uint64(0), rng))
        holder.append([blank_item(of_its_type)] * size)
        return True, 0, holder

    return drive
