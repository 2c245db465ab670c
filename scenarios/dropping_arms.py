"""The first example of R's adaptr: a Bayesian trial of three arms with a bad outcome."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import pandas as pd

from scmsim import SCM, Bandit, Bernoulli, Categorical, Study
from scmsim.agents import BayesianAdaptive

__all__ = ["replicate", "study", "world"]

NO_DIFFERENCE, A_DIFFERENCE = (0.25, 0.25, 0.25), (0.25, 0.2, 0.3)
#: adaptr's threshold for a type I error of 5%, and its figures from 1,000 trials.
CALIBRATED = 0.9814318
PUBLISHED = {
    NO_DIFFERENCE: {"trials": 1750, "superior": 0.048, "equivalent": 0.381},
    A_DIFFERENCE: {"trials": 1242, "superior": 0.731, "equivalent": 0.146},
}


def world(rates: Sequence[float] = A_DIFFERENCE) -> SCM:
    """The arms A, B, C and so on, with their chances of the event."""
    arms = list(ascii_uppercase[: len(rates)])
    risk = dict(zip(arms, rates, strict=True))
    even = Categorical([1 / len(arms)] * len(arms), arms)
    return SCM({"arm": even, "event": Bernoulli(lambda arm: risk[arm])})


def study(rates: Sequence[float] = A_DIFFERENCE, superior: float = CALIBRATED) -> Study:
    """Analyses at 300, 400, ... outcomes, when 100 more patients have been randomised."""
    design = BayesianAdaptive(
        range(400, 2001, 100), min_share=0.2, superior=superior, equivalent=(0.05, 0.9)
    )
    bandit = Bandit(world(rates), treatment="arm", outcome="event", good="lower")
    return Study(bandit, {"adaptive": design}, horizon=2000, repetitions=1000, delay=100)


def replicate(
    repetitions: int = 10_000, seed: int = 0, threads: int | None = None
) -> dict[str, Any]:
    """`z` is the difference in the standard errors of both simulations."""
    tables = {}
    for rates, figures in PUBLISHED.items():
        plan = study(rates)
        plan.repetitions, plan.seed = repetitions, seed
        found = plan.run(threads).summary().iloc[0]
        table = pd.DataFrame({"published": figures, "ours": found[list(figures)]})
        table["stderr"] = [found[f"{name}_stderr"] for name in figures]
        combined = table["stderr"] * (1 + repetitions / 1000) ** 0.5
        table["z"] = (table["ours"] - table["published"]) / combined
        tables[f"Rates of {', '.join(map(str, rates))}"] = table
    return tables
