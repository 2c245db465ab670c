"""Two arms whose means swap part-way: the plainest world that drifts."""

from typing import Any

from scmsim import SCM, Bandit, Bernoulli, Clock, Study
from scmsim.agents import UCB1, Restarting, Thompson

__all__ = ["replicate", "study", "world"]

#: Regret after 10,000 trials, from plain NumPy versions.
REFERENCE = {"Thompson": 890.0, "Discounted": 212.2}


def world(change: int = 5000) -> SCM:
    """Arm 0 pays 0.7 and arm 1 pays 0.3, until the trial numbered `change`."""
    pays = Bernoulli(lambda X, t: 0.7 if (t >= change) == X else 0.3)
    return SCM({"t": Clock(), "X": Bernoulli(0.5), "Y": pays})


def study(change: int = 5000) -> Study:
    """Thompson sampling, against three ways to forget."""
    agents = {
        "Thompson": Thompson(),
        "Discounted": Thompson(discount=0.99),
        "Sliding window": UCB1(window=1000),
        "Restarting": Restarting(Thompson()),
    }
    return Study(Bandit(world(change), treatment="X", outcome="Y"), agents, 10_000, 1000)


def replicate(repetitions: int = 2000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Each agent's regret, beside the reference where there is one."""
    plan = study()
    found = Study(plan.bandit, plan.agents, plan.horizon, repetitions, seed).run(threads).summary()
    table = found[["regret", "stderr"]].assign(reference=found.index.map(REFERENCE))
    return {"Regret after 10,000 trials": table.rename_axis(None)}
