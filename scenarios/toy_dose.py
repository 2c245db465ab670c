"""The toy model of Aglietti, Lu, Paleyes and González 2020: the dose Z is to make Y least."""

import math

from scmsim import SCM, Bandit, Between, Normal, Study
from scmsim.agents import GPUCB, Random

__all__ = ["study", "world"]


def world() -> SCM:
    """For Z from -5 to 20, the least mean of Y is -2.1718, at Z = -3.2."""
    return SCM(
        {
            "X": Normal(0, 1),
            "Z": Normal(lambda X: math.exp(-X), 1),
            "Y": Normal(lambda Z: math.cos(Z) - math.exp(-Z / 20), 1),
        }
    )


def study() -> Study:
    """Of 1,000 trials."""
    bandit = Bandit(world(), treatment="Z", outcome="Y", arms=Between(-5, 20), good="lower")
    return Study(bandit, {"GPUCB": GPUCB(), "Random": Random()}, horizon=1000, repetitions=100)
