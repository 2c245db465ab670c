"""The MABUC loop. It is compiled once for each agent, with that agent's functions inlined."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit.agent import Prior, Seen
from scmsim.compiler.intrinsics import borrowed
from scmsim.intents.keys import in_context
from scmsim.model.domain import Array
from scmsim.play.prepared import state_source

REGRET, REALIZED, OPTIMAL = range(3)
# Exact means that are equal can differ in their last digits.
TIE = 1e-12


def make_loop(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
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
    ) -> int:
        """Play trials `first` to `first + count`, whose units start at `offset` in the block.

        Returns 0, or 1 after an arm that does not exist.
        """
        contexts, intents, features = borrowed(world[0]), borrowed(world[1]), borrowed(world[2])
        outcomes, rows, scores = borrowed(world[3]), borrowed(world[4]), borrowed(world[5])
        keys, played, arms = borrowed(world[6]), borrowed(world[7]), len(outcomes)
        regret, realized, optimal = totals[REGRET], totals[REALIZED], totals[OPTIMAL]
        trial, mark = first, 0
        while trial < first + count:
            while checkpoints[mark] <= trial:
                mark += 1
            until = min(checkpoints[mark], first + count)
            for unit in range(np.uint64(offset + trial - first), np.uint64(offset + until - first)):
                context: Any = np.int64(contexts[unit])
                key = in_context(keys[unit], context)
                seen = Seen(context, intents[:, unit], features[:, unit], key)
                arm, memo = choose(state, seen, rng)
                if not 0 <= arm < arms:
                    totals[REGRET] = arm
                    return 1
                outcome, played[unit] = outcomes[arm, unit], arm
                learn(state, seen, arm, memo, outcome)
                row = np.uint64(rows[unit])
                best = scores[row, np.uint64(arms)]
                gap = best - scores[row, arm]
                regret += gap
                realized += best - outcome
                optimal += gap <= TIE * abs(best)
            trial = until
            curves[0, mark], curves[1, mark] = regret, optimal
        totals[REGRET], totals[REALIZED], totals[OPTIMAL] = regret, realized, optimal
        return 0

    return play


def recipe(
    start: Any, choose: Any, learn: Any, is_array: tuple[bool, ...]
) -> tuple[str, dict[str, Any]]:
    return kernel_source(is_array, False), {"start": start, "play": make_loop(choose, learn)}


def kernel_source(is_array: tuple[bool, ...], delayed: bool) -> str:
    """The entry point. A lane is one repetition, and each array of state has an axis of lanes.

    It returns the lane that chose no valid arm or -1, and then any memos in waiting.
    """
    fields, state = state_source(is_array, "borrowed({}[lane])")
    prior = ", ".join(f"prior[{i}][lane]" for i in range(len(Prior._fields)))
    play = "play(state, rng, world, lane * count, first, count, checkpoints, sums, curve"
    return f"""\
def kernel(
    world, prior, first, count, checkpoints, rngs, totals, curves, waiting, carried,
    {fields},
):
    lane = 0
    while True:
        state = {state}
        rng = borrowed(rngs[lane])
        if first == 0:
            start(state, Prior({prior}), rng)
        sums, curve = borrowed(totals[lane]), borrowed(curves[lane])
        failed, memos = {play}{", waiting, carried)" if delayed else "), None"}
        if failed or lane == len(rngs) - 1:
            return (lane if failed else -1), memos
        lane += 1
"""
