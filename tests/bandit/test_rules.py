"""The ways to explore, each against a plain implementation, and their combinations."""

import numpy as np
import pytest
from checks import assert_same_mean
from pytest import approx
from scipy import optimize, special
from scmsim.agents._shared import regression

from scmsim import SCM, Bandit, Bernoulli, Beta, Categorical, Normal, ScmsimError, Study, Uniform
from scmsim.agents import (
    EXP3,
    HIRDC,
    KLUCB,
    RDC,
    UCB1,
    EpsilonGreedy,
    GaussianThompson,
    LinearThompson,
    Oracle,
    Thompson,
    kl_ucb,
)
from scmsim.scenarios import confounded_physicians

MEANS, HORIZON, RUNS = np.array([0.3, 0.6, 0.5]), 250, 2000


def three_arms(outcome, **roles):
    return Bandit(
        SCM({"X": Categorical([1, 0, 0]), "Y": outcome}), treatment="X", outcome="Y", **roles
    )


def divergence(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def kl_bound(mean, n, t, generator):
    low, high = mean, np.ones_like(mean)
    for _ in range(22):
        middle = (low + high) / 2
        inside = n * divergence(mean, middle) <= np.log(t)
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return low


@pytest.mark.parametrize(
    ("agent", "index", "epsilon"),
    [
        (EpsilonGreedy(0.2), lambda mean, n, t, g: mean, 0.2),
        (UCB1(), lambda mean, n, t, g: mean + np.sqrt(2 * np.log(t) / n), 0),
        (KLUCB(), kl_bound, 0),
        (GaussianThompson(0.5), lambda mean, n, t, g: g.normal(mean, 0.5 / np.sqrt(n)), 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_index_rules_equal_plain_ones(agent, index, epsilon):
    generator, everyone = np.random.default_rng(0), np.arange(RUNS)
    (pulls, wins), regret = np.zeros((2, RUNS, 3)), np.zeros(RUNS)
    for t in range(HORIZON):
        n = np.maximum(pulls, 1)
        scores = np.where(pulls > 0, index(wins / n, n, max(t, 1), generator), 1e3)
        arms = (scores + 1e-10 * generator.random(scores.shape)).argmax(axis=1)
        arms = np.where(generator.random(RUNS) < epsilon, generator.integers(3, size=RUNS), arms)
        pulls[everyone, arms] += 1
        wins[everyone, arms] += generator.random(RUNS) < MEANS[arms]
        regret += MEANS.max() - MEANS[arms]
    study = Study(three_arms(Bernoulli(lambda X: MEANS[X])), {"a": agent}, HORIZON, RUNS)
    assert_same_mean(study.run().regret["a"], regret)


def test_exp3_equals_a_plain_one():
    generator, everyone = np.random.default_rng(0), np.arange(RUNS)
    losses, regret = np.zeros((RUNS, 3)), np.zeros(RUNS)
    for t in range(1, HORIZON + 1):
        chances = special.softmax(-np.sqrt(np.log(3) / (3 * t)) * losses, axis=1)
        arms = (generator.random((RUNS, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
        losses[everyone, arms] += (generator.random(RUNS) >= MEANS[arms]) / chances[everyone, arms]
        regret += MEANS.max() - MEANS[arms]
    study = Study(three_arms(Bernoulli(lambda X: MEANS[X])), {"a": EXP3()}, HORIZON, RUNS)
    assert_same_mean(study.run().regret["a"], regret)


@pytest.mark.parametrize("mean", [0.0, 0.01, 0.5, 0.97])
@pytest.mark.parametrize("level", [1e-7, 0.01, 0.4])
def test_the_kl_bound(mean, level):
    root = optimize.brentq(lambda q: divergence(mean, q) - level, mean, 1 - 1e-16, xtol=1e-14)
    assert kl_ucb.upper_bound(mean, level) == approx(root, abs=1e-9)


@pytest.mark.parametrize("rule", [UCB1, KLUCB, EXP3])
def test_bounded_outcomes_are_rescaled(rule):
    def regret(outcome, **roles):
        return Study(three_arms(outcome, **roles), {"a": rule()}, 300, 500).run().regret["a"]

    plain = regret(Uniform(lambda X: 0.25 * X, lambda X: 0.5 + 0.25 * X))
    flipped = Uniform(lambda X: 50 - 10 * X, lambda X: 70 - 10 * X)
    assert_same_mean(regret(flipped, good="lower") / 40, plain)
    assert regret(Beta(lambda X: 1 + X, 1)).mean() < 300 / 9
    with pytest.raises(ScmsimError, match="bounds="):
        regret(Normal(0, 1))
    with pytest.raises(ScmsimError, match="outside bounds"):
        regret(Normal(0, 1), bounds=(-2, 2))


def test_rotations_give_least_squares_even_with_a_redundant_column():
    generator, factor = np.random.default_rng(0), np.zeros(25)
    x = generator.normal([2026, 0], [1, 1e-6], (40, 2))
    rows = np.column_stack([np.ones(40), x, 3 * x[:, 0] + 1, generator.normal(size=40)])
    for row in rows:
        regression.rotate_in(factor, row.copy())
    scaled = np.column_stack([np.ones(40), (x - x.mean(axis=0)) / x.std(axis=0)])
    hat = scaled @ np.linalg.pinv(scaled)
    fitted = hat @ rows[:, -1]
    expected = fitted[7], hat[7, 7], ((rows[:, -1] - fitted) ** 2).sum(), 3
    assert regression.predict(factor, rows[7].copy()) == approx(expected)
    assert regression.predict(factor, rows[7] + [0, 0, 0, 1, 0])[1] == np.inf


def linear_world(scale=1.0, shift=0.0):
    equations = {
        "P": Bernoulli(0.5),
        "C": Normal(shift, scale),
        "X": Bernoulli(0.5),
        "Y": Normal(lambda X, C, P: X * (2 * P - 1) * (C - shift) / scale, 1),
    }
    return Bandit(SCM(equations), treatment="X", outcome="Y", intents="P", context="C")


def test_linear_thompson_learns_lines_in_any_units():
    agents = {
        "lines": RDC(explore=LinearThompson()),
        "regrouped": HIRDC(tolerance=0.1, explore=LinearThompson()),
        "bins": RDC(),
    }
    regret = Study(linear_world(), agents, 3000, 100).run().regret
    assert regret["lines"].mean() < 0.5 * regret["bins"].mean()
    assert_same_mean(regret["lines"], regret["regrouped"])
    rescaled = Study(linear_world(1e-3, 5000), {"lines": agents["lines"]}, 3000, 100).run().regret
    assert_same_mean(rescaled["lines"], regret["lines"])


@pytest.mark.parametrize("rule", [pytest.param(KLUCB, marks=pytest.mark.long), EXP3])
def test_a_rule_given_the_classes_is_that_rule_given_the_state(rule):
    """The classes settle only after some regroupings, which must lose nothing."""
    actors = confounded_physicians.bandit([0, 0.01, 0.01], [0, 0.01, 0.01])
    coins = dict.fromkeys("SRX", Bernoulli(0.5))
    table = confounded_physicians.RECOVERY
    world = SCM({**coins, "Y": Bernoulli(lambda X, S, R: table[X, S, R])})
    seen = Bandit(world, treatment="X", outcome="Y", context=["S", "R"])
    combined = Study(actors, {"a": HIRDC(tolerance=0.2, explore=rule())}, 2000, 600).run()
    assert_same_mean(combined.regret["a"], Study(seen, {"a": rule()}, 2000, 600).run().regret["a"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EpsilonGreedy(1.5), "epsilon"),
        (lambda: GaussianThompson(0), "above 0"),
        (lambda: RDC(explore=KLUCB), "explore= takes"),
        (lambda: RDC(explore=Oracle()), "explore= takes"),
        (lambda: RDC(explore=Thompson(context=())), "to the agent"),
        (lambda: LinearThompson(context=()), "numeric variables"),
        (lambda: RDC(explore=UCB1()), "least and a greatest"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ScmsimError, match=message):
        Study(linear_world(), {"a": make()}, 10, 1).run()
