"""Every arm with the same probability, as in a randomised trial."""

from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Agent, Problem, Seen
from scmsim.bandit.toolkit import State, allowed_count, any_allowed


class Random(Agent):
    """Plays every allowed arm, or every dose, with the same probability, and learns nothing.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": Random()}, 1000, 50).run().regret["a"].mean()
    >>> bool(140 < regret < 160)
    True
    """

    plays = ("arms", "decisions", "doses")

    def __init__(self) -> None:
        super().__init__(context=())

    def state(self, problem: Problem) -> dict[str, Any]:
        return State(arms=problem.arms, doses=problem.doses and np.array(problem.doses))

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Any) -> tuple[Any, None]:
        return _drawn(state.doses, state, rng), None

    @staticmethod
    def propensity(state: Any, seen: Seen, arm: int) -> float:
        return 1 / allowed_count(state)


def _drawn(doses: Any, state: Any, rng: Any) -> Any:
    """numba compiles only one side of a test of whether an argument is None."""
    if doses is None:
        return any_allowed(state, rng)
    return doses[0] + (doses[1] - doses[0]) * draw.uniform(rng)
