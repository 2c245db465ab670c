"""Write an agent, check it, and sweep its setting: python examples/own_agent.py"""

import numpy as np

from scmsim import Agent, Study, Sweep, draw
from scmsim.scenarios import greedy_casino
from scmsim.testing import check_agent


class ExploreThenCommit(Agent):
    """For each intent of the first actor, tries every arm `tries` times, then keeps the best."""

    def __init__(self, tries=20):
        self.tries = tries

    def state(self, problem):
        # The last row serves a missing intent, which is -1.
        shape = (problem.arms + 1, problem.arms)
        return {"tries": self.tries, "pulls": np.zeros(shape), "total": np.zeros(shape)}

    @staticmethod
    def choose(state, seen, rng):
        intent = seen.intents[0]
        for arm in range(state.pulls.shape[1]):
            if state.pulls[intent, arm] < state.tries:
                return arm, intent
        return draw.argmax(rng, state.total[intent]), intent

    @staticmethod
    def learn(state, seen, arm, intent, outcome):
        if state.pulls[intent, arm] < state.tries:
            state.pulls[intent, arm] += 1
            state.total[intent, arm] += outcome


def study(tries):
    bandit = greedy_casino.study().bandit
    return Study(bandit, {"mine": ExploreThenCommit(tries)}, horizon=1000, repetitions=500)


if __name__ == "__main__":
    check_agent(ExploreThenCommit())
    print(Sweep(study, {"tries": [2, 5, 20, 80]}).run().summary())
