"""Play an agent on a randomised log, keeping the patients whose arm it would have chosen.

Those are a fair sample whatever it chooses (Li, Chu, Langford and Wang 2011), once the rows have
been thinned so that every arm had the same chance.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit.units import Cohort, Units
from scmsim.compiler.intrinsics import borrowed
from scmsim.compiler.kernel import compiled
from scmsim.model.domain import Array
from scmsim.play.inlining import Functions, is_arm
from scmsim.play.loop import Loop
from scmsim.play.stepper import Stepper


def replay(agent: Functions) -> Callable[..., Any]:
    choose, learn = agent.on_units(by_rows=True)

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        log: Units,
        logged_arms: Array,
        chance_of_keeping: Array,
        order: Array,
        horizon: int,
        shuffle: Array,
        pulls: Array,
    ) -> tuple[bool, Any, float]:
        """The result is the mean reward: a log's yardstick is 0, so minus the realised regret.

        `order` lists the rows that may be used, and is shuffled only as far as they are needed.
        """
        log, shuffle, pulls = borrowed(log), borrowed(shuffle), borrowed(pulls)
        kept, total = 0, 0.0
        for place in range(len(order)):
            row = _next_row(order, place, chance_of_keeping, shuffle)
            if row < 0:
                continue
            arm, memo = choose(state, log, row, rng)
            if not is_arm(log, arm):
                return False, arm, np.nan
            if arm == logged_arms[row]:
                reward = log.rewards[arm, row]
                learn(state, log, row, arm, memo, reward)
                pulls[arm] += 1
                kept, total = kept + 1, total + reward
                if kept == horizon:
                    break
        return True, 0, total / kept if kept else np.nan

    return drive


def plain_replay(
    agent: Stepper,
    log: Cohort,
    logged_arms: Array,
    chance_of_keeping: Array,
    order: Array,
    horizon: int,
    shuffle: Array,
    pulls: Array,
) -> float:
    """The same through the plain loop, for an agent that has been started."""
    rows, total = np.empty_like(order), 0.0
    compiled(_all_rows)(order.copy(), chance_of_keeping, shuffle, rows)
    matched = list(
        islice(Loop(agent).play(log, rows[rows >= 0].tolist(), None, logged_arms), horizon)
    )
    for row, (arm, _) in matched:
        pulls[arm] += 1
        total += log.units.rewards.item(arm, row)
    return total / len(matched) if matched else np.nan


def _next_row(order: Array, place: int, chance_of_keeping: Array, shuffle: Array) -> int:
    """One step of Fisher and Yates's shuffle. It is -1 if thinning drops that row."""
    other = place + draw.integer(shuffle, len(order) - place)
    row = order[other]
    order[other], order[place] = order[place], row
    return -1 if draw.uniform(shuffle) > chance_of_keeping[row] else int(row)


def _all_rows(order: Array, chance_of_keeping: Array, shuffle: Array, rows: Array) -> None:
    for place in range(len(order)):
        rows[place] = _next_row(order, place, chance_of_keeping, shuffle)
