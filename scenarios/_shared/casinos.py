"""The two-armed casinos of Bareinboim, Forney and Pearl 2015."""

import numpy as np

from scmsim import SCM, Bandit, Bernoulli, Study
from scmsim.agents import RDC, CausalThompson, Thompson
from scmsim.trial import Records


def casino(payouts: list[list[float]]) -> SCM:
    """A row a machine X. Columns are (drunk D, blinking B) = 00, 01, 10, 11."""
    table = np.reshape(payouts, (2, 2, 2))
    equations = {
        "D": Bernoulli(0.5),
        "B": Bernoulli(0.5),
        "intent": lambda D, B: D ^ B,
        "X": lambda intent: intent,
        "Y": Bernoulli(lambda X, D, B: table[X, D, B]),
    }
    return SCM(equations, latent=["D", "B"])


def three_gamblers(world: SCM, observations: int) -> Study:
    bandit = Bandit(world, treatment="X", outcome="Y", intents=["intent"])
    agents = {
        "Thompson": Thompson(),
        "Intent-specific": RDC(),
        "Causal Thompson": CausalThompson(Records(bandit, observational=observations)),
    }
    return Study(bandit, agents, horizon=1000, repetitions=1000, seed=0)
