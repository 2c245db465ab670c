"""Lattimore, Lattimore and Reid 2016: many coins cause the outcome, and all are observed."""

from typing import Any

import pandas as pd

from scmsim import SCM, Bandit, Bernoulli, ScmsimError, Study
from scmsim.agents import Parallel, Random

__all__ = ["replicate", "study", "world"]

#: Simple regret by the number of rare coins, from a plain NumPy version of their Algorithm 1.
REFERENCE = {2: 0.0002, 20: 0.135}


def world(rare: int = 2, coins: int = 50) -> SCM:
    """The first `rare` coins are never 1 by themselves, the rest are fair, and only X1 matters."""
    if not 1 <= rare <= coins:
        raise ScmsimError(f"rare must be from 1 to the {coins} coins, not {rare!r}.")
    causes = {f"X{i}": Bernoulli(0.5 * (i > rare)) for i in range(1, coins + 1)}
    return SCM(causes | {"Y": Bernoulli(lambda X1: 0.5 + 0.3 * X1)})


def study(rare: int = 2, coins: int = 50) -> Study:
    """Their algorithm, and even exploration that ignores the coins. See `simple_regret`."""
    names = [f"X{i}" for i in range(1, coins + 1)]
    arms = [{}, *({name: side} for name in names for side in (0, 1))]
    bandit = Bandit(world(rare, coins), treatment=names, outcome="Y", arms=arms, observes=names)
    return Study(bandit, {"Parallel": Parallel(), "Random": Random()}, 400, 1000, seed=0)


def replicate(repetitions: int = 5000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Simple regret after 400 trials, which grows with the rare coins and not with all 50."""
    rows = {}
    for rare in (2, 5, 10, 20, 50):
        plan = study(rare)
        found = Study(plan.bandit, plan.agents, plan.horizon, repetitions, seed).run(threads)
        rows[f"{rare} rare coins"] = {
            "reference": REFERENCE.get(rare),
            "Parallel": found.simple_regret["Parallel"].mean(),
            "stderr": found.simple_regret["Parallel"].sem(),
            "Random": found.simple_regret["Random"].mean(),
        }
    return {"Simple regret after 400 trials": pd.DataFrame.from_dict(rows, "index", dtype=float)}
