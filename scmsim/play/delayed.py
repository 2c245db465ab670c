"""Outcomes that arrive late or in batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.units import Units, reward_of
from scmsim.compiler.intrinsics import borrowed


class Lag(NamedTuple):
    """`waiting` has a ring of `size` units for each lane. Its rewards are of the arms played."""

    delay: int
    batch: int
    size: int
    waiting: Units


def new_lag(delay: int, batch: int, units: Units, ring: int, lanes: int) -> Lag:
    size = ring * lanes
    kept = units.contexts, units.intents, units.features, units.keys
    arrays = (np.empty((*array.shape[:-1], size), array.dtype) for array in kept)
    rewards, variables = np.empty((1, size)), len(units.seen_after)
    rows = np.tile(np.arange(variables), (len(units.rewards), 1))
    extras = units.allowed, np.empty((variables, size)), rows, units.seen_after
    return Lag(
        delay,
        batch,
        ring,
        Units._make([*arrays, rewards, units.score_rows, units.scores, *extras, None]),
    )


def due_after(trial: int, delay: int, batch: int) -> range:
    """The trials, counted from 0, whose outcomes are learned once this one has its arm."""
    known = trial + 1 - delay
    return range(max(0, known - batch), known if batch == 1 or (trial + 1) % batch == 0 else 0)


def postponed(learn: Callable[..., Any]) -> Callable[..., None]:
    def learn_later(
        state: Any,
        units: Units,
        unit: int,
        lane: int,
        trial: int,
        arm: int,
        memo: Any,
        lag: Lag,
        memos: Any,
    ) -> None:
        """Put the unit among those that wait, and learn from any whose outcomes are now due."""
        waiting, size = borrowed(lag.waiting), lag.size
        place = np.int64(np.uint64(trial) % np.uint64(size))
        slot = np.uint64(lane * size + place)
        memos[slot] = (arm, memo)
        waiting.contexts[slot], waiting.keys[slot] = units.contexts[unit], units.keys[unit]
        waiting.rewards[0, slot] = reward_of(units, unit, arm)
        for actor in range(len(units.intents)):
            waiting.intents[actor, slot] = units.intents[actor, unit]
        for feature in range(len(units.features)):
            waiting.features[feature, slot] = units.features[feature, unit]
        for variable in range(len(units.seen_after)):
            waiting.after[variable, slot] = units.after[units.after_rows[arm, variable], unit]
        for due in due_after(trial, lag.delay, lag.batch):
            before = place - (trial - due)
            its = np.uint64(lane * size + before + size * (before < 0))
            its_arm, its_memo = memos[its]
            learn(state, waiting, its, its_arm, its_memo, waiting.rewards[0, its])

    return learn_later
