"""Play an agent on a randomised log, keeping the patients whose arm it would have chosen.

Those are a fair sample whatever it chooses (Li, Chu, Langford and Wang 2011), once the rows have
been thinned so that every arm had the same chance.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.compiler.intrinsics import borrowed
from scmsim.model.domain import Array
from scmsim.play.python_stepper import PythonStepper
from scmsim.play.units import REALIZED, Functions, Units, is_arm, score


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
            other = place + draw.integer(shuffle, len(order) - place)
            row = order[other]
            order[other], order[place] = order[place], row
            if draw.uniform(shuffle) > chance_of_keeping[row]:
                continue
            arm, memo = choose(state, log, row, rng)
            if not is_arm(log, arm):
                return False, arm, np.nan
            if arm == logged_arms[row]:
                learn(state, log, row, arm, memo, log.rewards[arm, row])
                pulls[arm] += 1
                kept, total = kept + 1, total - score(log, row, arm)[REALIZED]
                if kept == horizon:
                    break
        return True, 0, total / kept if kept else np.nan

    return drive


def replay_in_python(
    agent: PythonStepper,
    log: Units,
    logged_arms: Array,
    chance_of_keeping: Array,
    order: Array,
    horizon: int,
    shuffle: Array,
    pulls: Array,
) -> float:
    """The same for a `PythonAgent` that has been started, and shown the log."""
    generator, rewards = np.random.default_rng(shuffle), list[float]()
    rows = generator.permutation(order)
    for row in rows[generator.random(len(rows)) <= chance_of_keeping[rows]].tolist():
        arm, seen = agent.choose(row)
        if arm == logged_arms[row]:
            rewards.append(log.rewards.item(arm, row))
            agent.learn(seen, arm, rewards[-1])
            pulls[arm] += 1
            if len(rewards) == horizon:
                break
    return float(np.mean(rewards)) if rewards else np.nan
