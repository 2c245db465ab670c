"""Garivier and Kaufmann 2016: how many pulls it takes to name the best of some coins."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from scmsim import SCM, Bandit, Bernoulli, Categorical, Study
from scmsim.agents import LUCB, TrackAndStop

__all__ = ["replicate", "study", "world"]

FIRST, SECOND = (0.5, 0.45, 0.43, 0.4), (0.3, 0.21, 0.2, 0.19, 0.18)
PUBLISHED = {
    FIRST: {"Track-and-Stop": 4052, "KL-LUCB": 8437},
    SECOND: {"Track-and-Stop": 1406, "KL-LUCB": 2716},
}


def world(means: Sequence[float] = SECOND) -> SCM:
    """Each arm's chance of a reward."""
    chances = tuple(map(float, means))
    even = Categorical([1 / len(chances)] * len(chances))
    return SCM({"X": even, "Y": Bernoulli(lambda X: chances[X])})


def study(means: Sequence[float] = SECOND, delta: float = 0.1) -> Study:
    """The horizon is one that no repetition of the paper's problems reaches."""
    agents = {"Track-and-Stop": TrackAndStop(delta), "KL-LUCB": LUCB(delta)}
    return Study(Bandit(world(means), treatment="X", outcome="Y"), agents, 10**6, 1000)


def replicate(repetitions: int = 3000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """The mean numbers of pulls, and how often the arm named is not the best."""
    tables = {}
    for means, published in PUBLISHED.items():
        plan = study(means)
        plan.repetitions, plan.seed = repetitions, seed
        results = plan.run(threads)
        found = results.summary()
        columns = {
            "published": published,
            "ours": found["trials"],
            "stderr": found["trials_stderr"],
        }
        columns["wrong"] = (results.simple_regret > 0).mean()
        tables[f"Means of {', '.join(map(str, means))}"] = pd.DataFrame(columns)
    return tables
