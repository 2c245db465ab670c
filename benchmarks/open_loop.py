"""What a Python agent, and looks and measures, cost: python benchmarks/open_loop.py"""

import numpy as np
from measure import best_times

from scmsim import Bandit, PythonAgent, Study
from scmsim.agents import Thompson
from scmsim.scenarios import adaptive_trial

BANDIT = Bandit(adaptive_trial.world(0.3, 0.5), treatment="X", outcome="Y")


class InNumpy(PythonAgent):
    def start(self, problem, rng):
        self.rng, self.wins, self.losses = rng, np.ones(2), np.ones(2)

    def choose(self, seen):
        return self.rng.beta(self.wins, self.losses).argmax()

    def learn(self, seen, arm, outcome):
        self.wins[arm] += outcome
        self.losses[arm] += 1 - outcome


def bare_loop(rewards):
    for seed, rows in enumerate(rewards):
        agent = InNumpy()
        agent.start(None, np.random.default_rng(seed))
        for row in rows:
            arm = agent.choose(None)
            agent.learn(None, arm, row[arm])


def python_agent(horizon, repetitions):
    drawn = np.random.default_rng(0).random((repetitions, horizon, 2)) < [0.3, 0.5]
    rewards, study = (1.0 * drawn).tolist(), Study(BANDIT, {"a": InNumpy()}, horizon, repetitions)
    ours, bare = best_times(
        ours=lambda: study.run(1, progress=False), bare=lambda: bare_loop(rewards)
    ).values()
    print(
        f"A PythonAgent, {repetitions} × {horizon:,}: {ours:.2f} s, {ours / bare:.2f}× a bare loop"
    )


def looks():
    rules = {
        "looks": [50, 100],
        "stop": lambda run: run.total.sum() <= 5,
        "measures": {"reject": lambda run: run.mean[1] - run.mean[0] > 0.14},
    }
    studies = [Study(BANDIT, {"a": Thompson()}, 200, 100_000, **own) for own in ({}, rules)]
    for threads in (1, 2):
        plain, ruled = best_times(
            plain=lambda t=threads: studies[0].run(t, progress=False),
            ruled=lambda t=threads: studies[1].run(t, progress=False),
        ).values()
        print(f"Looks, {threads} threads: {ruled:.2f} s, {ruled / plain:.2f}× the plain study")


if __name__ == "__main__":
    python_agent(10_000, 10)
    python_agent(200, 500)
    looks()
