"""A scenario of your own: scmsim run examples/greedy_casino.py

The Greedy Casino of Bareinboim, Forney and Pearl 2015. Whichever machine a gambler feels drawn to
pays less, and a randomised trial cannot see it.
"""

import numpy as np

from scmsim import SCM, Bandit, Bernoulli, Study
from scmsim.agents import RDC, Follow, Thompson

PAYOUT = np.array([[[0.1, 0.5], [0.4, 0.2]], [[0.5, 0.1], [0.2, 0.4]]])  # [machine, drunk, lights]


def world():
    equations = {
        "drunk": Bernoulli(0.5),
        "lights": Bernoulli(0.5),
        "urge": lambda drunk, lights: drunk ^ lights,
        "machine": lambda urge: urge,
        "win": Bernoulli(lambda machine, drunk, lights: PAYOUT[machine, drunk, lights]),
    }
    return SCM(equations, latent=["drunk", "lights"])


def study():
    bandit = Bandit(world(), treatment="machine", outcome="win", intents=["urge"])
    agents = {"follow the urge": Follow(), "Thompson": Thompson(), "RDC": RDC()}
    return Study(bandit, agents, horizon=1000, repetitions=1000)


if __name__ == "__main__":
    print(world().table("win", do="machine", factual="urge"))
    print(study().run())
