"""An agent from river plays against ours, on the same patients. It needs `pip install river`."""

from river import bandit, proba

from scmsim import SCM, Bandit, Bernoulli, PythonAgent, Study
from scmsim.agents import Thompson


class RiverThompson(PythonAgent):
    def start(self, problem, rng):
        self.arms = range(problem.arms)
        self.policy = bandit.ThompsonSampling(proba.Beta(), seed=int(rng.integers(2**32)))

    def choose(self, seen):
        return self.policy.pull(self.arms)

    def learn(self, seen, arm, outcome):
        self.policy.update(arm, bool(outcome))


world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.3 + 0.2 * X)})
agents = {"river": RiverThompson(), "scmsim": Thompson()}
results = Study(Bandit(world, treatment="X", outcome="Y"), agents, 1000, repetitions=100).run()
print(results.summary(), results.compare("river", "scmsim"), sep="\n")
