"""What an agent saw, did and gained, for the patients whom it may still learn from."""

from typing import NamedTuple

import numpy as np

from scmsim.bandit import Problem
from scmsim.model.domain import Array


class History(NamedTuple):
    """Each array starts with [trial, decision, lane]. The trials go round in a ring."""

    contexts: Array
    intents: Array
    features: Array
    arms: Array
    rewards: Array
    #: Each arm's propensity, in a log. Otherwise it has no trials.
    chances: Array
    outcomes: Array  # [trial, lane]

    @classmethod
    def empty(cls, problem: Problem, trials: int, lanes: int, *, logs: bool = False) -> "History":
        shape = trials, len(problem.decisions), lanes
        actors = max(len(decision.intents) for decision in problem.decisions)
        features = max(len(decision.features) for decision in problem.decisions)
        return cls(
            np.zeros(shape, np.int32),
            np.zeros((*shape, actors), np.int32),
            np.zeros((*shape, features)),
            np.zeros(shape, float if problem.doses else np.int32),
            np.zeros(shape),
            np.zeros((trials * logs, *shape[1:])),
            np.zeros((trials, lanes)),
        )
