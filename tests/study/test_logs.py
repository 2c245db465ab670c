"""A study's log has the right propensities, and feeds the analyses."""

import pytest
from checks import SIGMAS, assert_mean

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    Study,
    agents,
    evaluate_policy,
)
from scmsim.attacks import audit


@pytest.mark.parametrize(
    ("agent", "is_exact"),
    [
        (agents.Random(), True),
        (agents.EpsilonGreedy(0.4), True),
        (agents.EXP3(), True),
        (agents.RDC(explore=agents.UCB1()), True),
        pytest.param(agents.HIRDC(explore=agents.EpsilonGreedy(0.3)), True, marks=pytest.mark.long),
        (agents.Thompson(), False),
    ],
    ids=range(6),
)
def test_propensities_are_the_chances_of_the_choices(agent, is_exact):
    """At any trial, the inverse propensity has a mean of the number of arms that are possible."""
    world = SCM(
        {"P": Bernoulli(0.5), "X": Categorical([1, 0, 0]), "Y": Bernoulli(lambda X: 0.4 + X / 10)}
    )
    bandit = Bandit(world, treatment="X", outcome="Y", intents=["P"], allowed={2: lambda P: P})
    log = Study(bandit, {"a": agent}, 12).log(repetitions=300)
    assert set(log["exact_propensity"]) == {is_exact}
    if isinstance(agent, agents.RDC):
        assert set(log["propensity"]) == {1 / 3, 1 / 2, 1}
    else:
        assert_mean(1 / log["propensity"] - log["P"], 2)


@pytest.mark.parametrize(
    "agent", [agents.EpsilonGreedy(0.2), agents.Thompson()], ids=["greedy", "ts"]
)
def test_a_log_feeds_the_analyses(agent):
    world = SCM(
        {
            "C": Bernoulli(0.5),
            "X": Bernoulli(0.5),
            "Y": Bernoulli(lambda X, C: 0.3 + 0.2 * X + 0.3 * C),
        }
    )
    log = Study(Bandit(world, treatment="X", outcome="Y", context=["C"]), {"a": agent}, 3000).log()
    roles = {"treatment": "X", "outcome": "Y", "propensity": "propensity"}
    value = evaluate_policy(log, {"a": 0}, **roles, context=["C"]).table.iloc[0, :3]
    for (estimate, low, high), truth in ((value, 0.45), (audit(log, **roles).average_effect, 0.2)):
        assert abs(estimate - truth) < SIGMAS * (high - low) / 3.92
