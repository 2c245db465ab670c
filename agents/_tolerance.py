"""Keep Theorem 4.2's classes up to date after every unit, while seldom computing them.

Intents wait as bits until some pair could have crossed the threshold, so the classes are exactly
those that clustering after every unit would give.
"""

from typing import Any

import numpy as np

from scmsim.bandit import Problem, seldom
from scmsim.trial.toolkit import add_to_pairs, classes_within, new_pairs, safe_wait

_PENDING, _WAIT = range(2)


def new_tracker(problem: Problem, tolerance: float) -> dict[str, Any]:
    actors = len(problem.intents)
    return {
        "tolerance": tolerance,
        "pairs": new_pairs(actors, problem.arms),
        "bits": np.zeros((actors, problem.arms + 1), np.uint64),
        "clock": np.zeros(2, np.int64),
    }


def classes_changed(state: Any, intents: Any) -> bool:
    """Take in one unit's intents."""
    clock = state.clock
    bit = np.uint64(1) << np.uint64(clock[_PENDING])
    for actor in range(len(intents)):
        state.bits[actor, intents[actor]] |= bit
    clock[_PENDING] += 1
    clock[_WAIT] -= 1
    if clock[_WAIT] >= 0 and clock[_PENDING] < 64:
        return False
    return _catch_up(state.pairs, state.bits, clock, state.tolerance, state.classes)


@seldom
def _catch_up(pairs: Any, bits: Any, clock: Any, tolerance: float, classes: Any) -> bool:
    add_to_pairs(pairs, bits)
    clock[_PENDING] = 0
    if clock[_WAIT] >= 0:
        return False
    clock[_WAIT] = safe_wait(pairs, tolerance)
    return classes_within(pairs, tolerance, classes)
