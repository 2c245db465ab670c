"""The loop for outcomes that arrive late or in batches. The ordinary one pays nothing for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.compiler.intrinsics import borrowed
from scmsim.model.domain import Array
from scmsim.play.units import OPTIMAL, REALIZED, REGRET, Units, is_arm, on_units, score


def ring_buffer(units: Units, size: int) -> Units:
    """A ring buffer for units whose outcomes are awaited. Its one reward is the played arm's."""
    kept = units.contexts, units.intents, units.features, units.keys, units.rewards[:1]
    arrays: Any = (np.empty((*array.shape[:-1], size), array.dtype) for array in kept)
    return Units._make([*arrays, units.score_rows, units.scores])


def delayed_loop(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    choose, learn = on_units(choose), on_units(learn)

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
        delay: int,
        batch: int,
        waiting: Units,
        earlier_memos: Any,
    ) -> tuple[bool, Any, Any]:
        """As the ordinary loop. It returns the waiting units' memos, for the next block.

        Only compiled code knows a memo's type, so their list is made here.
        """
        units, waiting, total = borrowed(units), borrowed(waiting), borrowed(totals[lane])
        fresh = List()
        memos = fresh if earlier_memos is None else earlier_memos
        size, mark = len(waiting.keys), 0
        for trial in range(first, first + count):
            unit, slot = lane * count + trial - first, trial % size
            arm, memo = choose(state, units, unit, rng)
            if trial < 0:  # Never, but it gives the list its type.
                fresh.append((arm, memo))
            elif trial < size:
                memos.append((arm, memo))
            else:
                memos[slot] = (arm, memo)
            if not is_arm(units, arm):
                return False, arm, memos
            played[unit] = arm
            _copy_unit(units, unit, arm, waiting, slot)
            gap, shortfall, best = score(units, unit, arm)
            total[REGRET] += gap
            total[REALIZED] += shortfall
            total[OPTIMAL] += best
            while checkpoints[mark] <= trial:
                mark += 1
            curves[lane, 0, mark], curves[lane, 1, mark] = total[REGRET], total[OPTIMAL]
            if (trial + 1) % batch == 0:
                for known in range(max(0, trial + 1 - batch - delay), trial + 1 - delay):
                    slot = known % size
                    its_arm, its_memo = memos[slot]
                    learn(state, waiting, slot, its_arm, its_memo, waiting.rewards[0, slot])
        return True, 0, memos

    return drive


def _copy_unit(units: Units, unit: int, arm: int, waiting: Units, slot: int) -> None:
    waiting.contexts[slot], waiting.keys[slot] = units.contexts[unit], units.keys[unit]
    waiting.rewards[0, slot] = units.rewards[arm, unit]
    for actor in range(len(units.intents)):
        waiting.intents[actor, slot] = units.intents[actor, unit]
    for feature in range(len(units.features)):
        waiting.features[feature, slot] = units.features[feature, unit]
