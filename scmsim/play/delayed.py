"""The loop for outcomes that arrive late or in batches. The ordinary one pays nothing for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.bandit.agent import Seen
from scmsim.compiler.intrinsics import borrowed
from scmsim.intents.keys import in_context, row_key
from scmsim.model.domain import Array
from scmsim.play.loop import OPTIMAL, REALIZED, REGRET, TIE, kernel_source


def delayed_recipe(
    start: Any, choose: Any, learn: Any, is_array: tuple[bool, ...]
) -> tuple[str, dict[str, Any]]:
    return kernel_source(is_array, True), {"start": start, "play": _make_loop(choose, learn)}


def _make_loop(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    def play(
        state: Any,
        rng: Array,
        world: tuple[Array, ...],
        offset: int,
        first: int,
        count: int,
        checkpoints: Array,
        totals: Array,
        curves: Array,
        waiting: tuple[Any, ...],
        carried: Any,
    ) -> tuple[int, Any]:
        """As the ordinary loop. Also returns the memos in waiting, for the next block to carry.

        Units wait in rings. Only compiled code knows a memo's type, so their ring starts here.
        """
        contexts, intents, features = borrowed(world[0]), borrowed(world[1]), borrowed(world[2])
        outcomes, rows, scores = borrowed(world[3]), borrowed(world[4]), borrowed(world[5])
        keys, played, arms = borrowed(world[6]), borrowed(world[7]), len(outcomes)
        delay, batch, codes, numbers = (
            waiting[0],
            waiting[1],
            borrowed(waiting[2]),
            borrowed(waiting[3]),
        )
        fresh = List()
        memos = fresh if carried is None else carried
        size, mark = codes.shape[1], 0
        for trial in range(first, first + count):
            unit, slot = offset + trial - first, trial % size
            context: Any = np.int64(contexts[unit])
            key = in_context(keys[unit], context)
            seen = Seen(context, intents[:, unit], features[:, unit], key)
            arm, memo = choose(state, seen, rng)
            if trial < 0:  # Never, but it gives the list its type.
                fresh.append((arm, memo))
            elif trial < size:
                memos.append((arm, memo))
            else:
                memos[slot] = (arm, memo)
            if not 0 <= arm < arms:
                totals[REGRET] = arm
                return 1, memos
            codes[0, slot], numbers[0, slot], played[unit] = seen.context, outcomes[arm, unit], arm
            for actor in range(len(intents)):
                codes[1 + actor, slot] = intents[actor, unit]
            for feature in range(len(features)):
                numbers[1 + feature, slot] = features[feature, unit]
            best = scores[rows[unit], arms]
            gap = best - scores[rows[unit], arm]
            totals[REGRET] += gap
            totals[REALIZED] += best - outcomes[arm, unit]
            totals[OPTIMAL] += gap <= TIE * abs(best)
            while checkpoints[mark] <= trial:
                mark += 1
            curves[0, mark], curves[1, mark] = totals[REGRET], totals[OPTIMAL]
            if (trial + 1) % batch == 0:
                for known in range(max(0, trial + 1 - batch - delay), trial + 1 - delay):
                    slot = known % size
                    context, said = np.int64(codes[0, slot]), codes[1:, slot]
                    then = Seen(context, said, numbers[1:, slot], row_key(context, said))
                    its_arm, its_memo = memos[slot]
                    learn(state, then, its_arm, its_memo, numbers[0, slot])
        return 0, memos

    return play
