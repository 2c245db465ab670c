"""What a user of release 0.2 ran. The stored files know these functions by their bytecode.

So no function here may be edited, not even its docstring or the name of a local variable.
"""

import numpy as np
from released.programs import LONG, greedy, three_arms, ward

from scmsim import SCM, EstimatorStudy, Normal, PythonAgent, Recommender, Study
from scmsim import agents as built_in
from scmsim.bandit import Rule, best_allowed


class Optimist(Rule):
    @staticmethod
    def pick(state, group, features, rng):
        for arm in range(state.arms):
            n, total, _ = state.beliefs[group, arm]
            state.scores[arm] = (total + 2) / (n + 2)
        return best_allowed(state, rng), None


class Counting(PythonAgent):
    def start(self, problem, rng):
        self.rng, self.shapes = rng, np.ones((2, problem.arms))

    def choose(self, seen):
        return self.rng.beta(*self.shapes).argmax()

    def learn(self, seen, arm, outcome):
        self.shapes[int(outcome == 0), arm] += 1


def looks(repetitions=6):
    agents = {
        "ts": built_in.Thompson(),
        "rdc": built_in.RDC("P1", explore=Optimist()),
        "forgets": built_in.UCB1(window=20),
        "python": Counting(),
    }
    return Study(
        ward(),
        agents,
        horizon=60,
        repetitions=repetitions,
        delay=2,
        looks=[20, 40],
        stop=lambda run: run.total.sum() > 0.55 * run.trial,
        measures={"first": lambda run: run.n[0], "succeeds": lambda run: run.total.sum() > 20},
    )


def unfinished():
    agents = {"ts": built_in.Thompson(), "mine": greedy(0.1)}
    return Study(three_arms().bandit, agents, horizon=LONG, repetitions=70)


def estimators(repetitions=12):
    def interval(rows, rng):
        if rng.random() < 0.2:
            raise ValueError("unlucky")
        return rows["Y"].mean(), rows["Y"].min(), rows["Y"].max()

    functions = {"median": lambda rows: rows["Y"].median(), "interval": interval}
    return EstimatorStudy(SCM({"Y": Normal(3, 1)}), functions, 3, 20, repetitions)


def clinic():
    made = Recommender(
        built_in.RDC("P1", explore=built_in.Thompson(discount=0.99)),
        arms=[0, 1],
        actors=["P1", "P2"],
        context={"age": range(18, 91)},
        seed=7,
    )
    for patient in range(8):
        made.recommend({"P1": patient % 2}, {"age": 30 + patient}, patient=f"p{patient}")
    for patient in (3, 0, 4, 7):
        made.record(f"p{patient}", patient % 2, arm=1 if patient == 4 else None)
    return made
