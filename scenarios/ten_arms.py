"""Bayesian regret among ten coins, whose chances each repetition draws uniformly."""

from typing import Any

from scmsim import SCM, Bandit, Bernoulli, Categorical, Equation, Shared, Study, Uniform, many
from scmsim.agents import KLUCB, UCB1, EpsilonGreedy, Random, Thompson

from ._shared.published import beside

__all__ = ["replicate", "study", "world"]

#: Random's is exact, and the others are banditbench's.
PUBLISHED = {"Random": 500 * (10 / 11 - 1 / 2), "UCB1": 86.85, "EpsilonGreedy": 35.84}


def world(arms: int = 10) -> SCM:
    """The chances are p1, p2 and so on."""
    chances = many("p", arms, Shared(Uniform(0, 1)))
    outcome = Bernoulli(Equation(["X", *chances], lambda X, *p: p[X]))
    return SCM(chances | {"X": Categorical([1 / arms] * arms), "Y": outcome}, latent=chances)


def study(arms: int = 10) -> Study:
    """Of 500 pulls."""
    agents = {type(agent).__name__: agent for agent in _AGENTS}
    return Study(Bandit(world(arms), treatment="X", outcome="Y"), agents, 500, 2000)


_AGENTS = Random(), UCB1(), EpsilonGreedy(0.1), Thompson(), KLUCB()


def replicate(
    repetitions: int = 10_000, seed: int = 0, threads: int | None = None
) -> dict[str, Any]:
    """Our regret beside the published one."""
    return {"Bayesian regret": beside(study(), PUBLISHED, repetitions, seed, threads)}
