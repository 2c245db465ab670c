"""The regret decision criterion (Forney and Bareinboim 2019, Definition 3.3)."""

from typing import Any

import numpy as np

from scmsim.bandit import Agent, Prior, Problem, Seen

from ._actors import position
from ._beliefs import new_beliefs, observe, pick, posteriors


class RDC(Agent):
    """Thompson sampling within each intent of one actor. Takes `Agent`'s settings too."""

    check_bounds = False

    def __init__(self, actor: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.actor = actor

    def state(self, problem: Problem) -> dict[str, Any]:
        cells = problem.contexts * (problem.arms + 1)
        return {"actor": position(self.actor, problem), **new_beliefs(problem, cells)}

    @staticmethod
    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            cell = _cell(state, prior.context[unit], prior.intents[unit])
            observe(state, cell, prior.arm[unit], prior.outcome[unit])

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, int]:
        cell = _cell(state, seen.context, seen.intents)
        return pick(state, cell, rng), cell

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, cell: int, outcome: float) -> None:
        observe(state, cell, arm, outcome)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        contexts, places = np.divmod(np.arange(len(state.beliefs)), problem.arms + 1)
        cells = np.flatnonzero(places + problem.missing_intents)
        intents = {problem.intents[state.actor]: places[cells] - 1}
        return {"posteriors": posteriors(state, cells, contexts[cells], intents)}


def _cell(state: Any, context: int, intents: Any) -> int:
    """A missing intent has a cell of its own."""
    return int(context * (state.arms + 1) + intents[state.actor] + 1)
