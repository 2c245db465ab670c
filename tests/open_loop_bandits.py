"""Bandits that the tests of Python agents, the environment and stopping share."""

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    Normal,
)
from scmsim.scenarios import adaptive_trial

DRUGS = ["none", "aspirin", "warfarin"]
WARD = SCM(
    {
        "age": Normal(60, 10),
        "sex": Categorical([0.5, 0.5], ["f", "m"]),
        "bleeds": Bernoulli(0.3),
        "dr": Categorical([0.2, 0.4, 0.4], DRUGS),
        "X": lambda dr: dr,
        "Z": Categorical(lambda X: [0.2, 0.8] if X == "warfarin" else [0.7, 0.3], ["low", "high"]),
        "Y": Normal(lambda Z, age: 1.0 * (Z == "high") + age / 100, 1),
    }
)
RICH = Bandit(
    WARD,
    treatment="X",
    outcome="Y",
    context=["age", "sex", "bleeds"],
    intents=["dr"],
    observes=["Z", "Y"],
    allowed={"warfarin": lambda bleeds: not bleeds},
)


def two_arms(first=0.3, second=0.5, **settings):
    return Bandit(adaptive_trial.world(first, second), treatment="X", outcome="Y", **settings)


def amounts(means, sd=1.0, **roles):
    even = Categorical([1 / len(means)] * len(means))
    return Bandit(
        SCM({"X": even, "Y": Normal(lambda X: means[X], sd)}), treatment="X", outcome="Y", **roles
    )
