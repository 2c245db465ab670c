"""Thompson sampling."""

from typing import Any

import numpy as np

from scmsim.bandit import Agent, Prior, Problem, Seen

from ._beliefs import new_beliefs, observe, pick, posteriors


class Thompson(Agent):
    """Thompson sampling within each observed context. It ignores intents."""

    check_bounds = False

    def state(self, problem: Problem) -> dict[str, Any]:
        return new_beliefs(problem, problem.contexts)

    @staticmethod
    def start(state: Any, prior: Prior, rng: Any) -> None:
        for unit in range(len(prior.arm)):
            observe(state, prior.context[unit], prior.arm[unit], prior.outcome[unit])

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[int, None]:
        return pick(state, seen.context, rng), None

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, memo: None, outcome: float) -> None:
        observe(state, seen.context, arm, outcome)

    def beliefs(self, state: Any, problem: Problem) -> dict[str, Any]:
        cells = np.arange(problem.contexts)
        return {"posteriors": posteriors(state, cells, cells, {})}
