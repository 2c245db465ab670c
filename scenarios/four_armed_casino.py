"""Forney, Pearl and Bareinboim 2017: fusing observations, experiments and counterfactuals."""

from typing import Any

import numpy as np

from scmsim import SCM, Bandit, Bernoulli, ScmsimError, Study
from scmsim.agents import RDC, RDCPlus, RDCStar, Thompson
from scmsim.trial import Records

from ._shared.published import beside

__all__ = ["replicate", "study", "world"]

# A row a machine, and a column an intent.
PAYOUTS = {
    "greedy": [
        [0.2, 0.3, 0.5, 0.6],
        [0.6, 0.2, 0.3, 0.5],
        [0.5, 0.6, 0.2, 0.3],
        [0.3, 0.5, 0.6, 0.2],
    ],
    "paradoxical": [
        [0.9, 0.2, 0.45, 0.45],
        [0.3, 0.4, 0.5, 0.4],
        [0.1, 0.35, 0.6, 0.35],
        [0.1, 0.1, 0.3, 0.6],
    ],
}
PUBLISHED = {
    "greedy": {"RDC+": 65.04, "RDC*": 42.23},
    "paradoxical": {"RDC+": 64.70, "RDC*": 36.91},
}


def world(payouts: str = "greedy") -> SCM:
    """Two hidden coins, drunk D and blinking B, make the intent."""
    if payouts not in list(PAYOUTS):
        raise ScmsimError(f"payouts must be 'greedy' or 'paradoxical', not {payouts!r}.")
    table = np.array(PAYOUTS[payouts])
    equations = {
        "D": Bernoulli(0.5),
        "B": Bernoulli(0.5),
        "intent": lambda D, B: B + 2 * D,
        "X": lambda intent: intent,
        "Y": Bernoulli(lambda X, D, B: table[X, B + 2 * D]),
    }
    return SCM(equations, latent=["D", "B"])


def study(payouts: str = "greedy", observations: int = 40_000, experiments: int = 40_000) -> Study:
    """RDC alone, and with old records of so many `observations` and `experiments`."""
    bandit = Bandit(world(payouts), treatment="X", outcome="Y", intents=["intent"])
    records = Records(bandit, observational=observations, experimental=experiments)
    agents = {
        "Thompson": Thompson(),
        "RDC": RDC(),
        "RDC+": RDCPlus(records),
        "RDC*": RDCStar(records, observed_start=False),
        "RDC* with RDC+'s start": RDCStar(records),
    }
    return Study(bandit, agents, horizon=3000, repetitions=1000, seed=0)


def replicate(repetitions: int = 2000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """Our figures beside the published ones, as tables by title."""
    return {
        f"The {name} casino: regret after 3,000 trials": beside(
            study(name), published, repetitions, seed, threads
        )
        for name, published in PUBLISHED.items()
    }
