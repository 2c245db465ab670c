"""The MABUC loop. It is compiled once for each agent, with that agent's functions inlined."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.compiler.intrinsics import borrowed
from scmsim.model.domain import Array
from scmsim.play.delayed import Lag, postponed
from scmsim.play.units import OPTIMAL, REALIZED, REGRET, Units, is_arm, on_units, score


def loop(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    choose, learn = on_units(choose), on_units(learn)
    learn_later = postponed(learn)

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        units: Units,
        first: int,
        count: int,
        checkpoints: Array,
        totals: Array,
        curves: Array,
        played: Array,
        lag: Lag | None,
        memos: Any,
    ) -> tuple[bool, Any, Any]:
        """Play trials `first` to `first + count`. The block holds `count` units for each lane.

        With a `lag` it returns the waiting units' memos, for the next block. Without one, numba
        drops those branches.
        """
        kept = None
        if lag is not None:
            fresh = List()
            kept = fresh if memos is None else memos
        units, played, curve = borrowed(units), borrowed(played), borrowed(curves[lane])
        total = borrowed(totals[lane])
        regret, realized, optimal = total[REGRET], total[REALIZED], total[OPTIMAL]
        trial, mark, offset = first, 0, lane * count - first
        while trial < first + count:
            while checkpoints[mark] <= trial:
                mark += 1
            until = min(checkpoints[mark], first + count)
            for unit in range(np.uint64(offset + trial), np.uint64(offset + until)):
                arm, memo = choose(state, units, unit, rng)
                if not is_arm(units, arm):
                    return False, arm, kept
                played[unit] = arm
                if lag is None:
                    learn(state, units, unit, arm, memo, units.rewards[arm, unit])
                elif trial < 0:  # Never, but only compiled code can give the list its type.
                    fresh.append((arm, memo))
                else:
                    learn_later(state, units, unit, np.int64(unit) - offset, arm, memo, lag, kept)
                gap, shortfall, best = score(units, unit, arm)
                regret, realized, optimal = regret + gap, realized + shortfall, optimal + best
            trial = until
            curve[0, mark], curve[1, mark] = regret, optimal
        total[REGRET], total[REALIZED], total[OPTIMAL] = regret, realized, optimal
        return True, 0, kept

    return drive
