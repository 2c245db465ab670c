"""Physicians treat each patient twice, and their intents reveal what confounds both visits."""

from typing import Any

from scmsim import SCM, Bandit, Bernoulli, Study, roster
from scmsim.agents import PosteriorSampling, Random

from ._shared.published import beside

__all__ = ["replicate", "study", "world"]

#: Random's is exact, and the others are from an independent, plain implementation.
EXPECTED = {"With intents": 161.9, "Without intents": 658.2, "Random": 912.5}


def world() -> SCM:
    """I1 and I2 are the intents, and S2 an early response.

    The best regime is worth 0.645 with the intents, and 0.53 without.
    """
    return SCM(
        {
            "S1": Bernoulli(0.5),
            "U1": Bernoulli(0.5),
            "I1": lambda S1, U1: S1 ^ U1,
            "X1": lambda I1: I1,
            "S2": Bernoulli(lambda X1, U1: 0.3 + 0.4 * (X1 != U1)),
            "U2": Bernoulli(lambda U1: 0.8 if U1 else 0.2),
            "I2": lambda U2: U2,
            "X2": lambda I2: I2,
            "Y": Bernoulli(_recovery),
        },
        latent=["U1", "U2"],
    )


def _recovery(S1: int, X1: int, S2: int, X2: int, U2: int) -> float:
    return 0.2 + 0.2 * S2 + 0.25 * (X2 == U2 ^ S2) + 0.15 * S1 * (1 - X1)


def study(actors: int = 1, noise: float = 0.0) -> Study:
    """With several `actors` or with `noise`, agents see answers A1.. and B1.. for I1 and I2."""
    model, first, second = world(), ["I1"], ["I2"]
    if actors != 1 or noise:
        rosters = roster("A", "I1", [noise] * actors), roster("B", "I2", [noise] * actors)
        model, (first, second) = model.extend(rosters[0] | rosters[1]), map(list, rosters)
    decisions = {"X1": ["S1", *first], "X2": ["S1", *first, "X1", "S2", *second]}
    agents = {
        "With intents": PosteriorSampling(),
        "Without intents": PosteriorSampling(context=["S1", "X1", "S2"]),
        "Random": Random(),
    }
    bandit = Bandit(model, decisions=decisions, outcome="Y", intents=[*first, *second])
    return Study(bandit, agents, horizon=5000, repetitions=500)


def replicate(repetitions: int = 2000, seed: int = 0, threads: int | None = None) -> dict[str, Any]:
    """The regret after 5,000 patients."""
    return {"Regret": beside(study(), EXPECTED, repetitions, seed, threads)}
