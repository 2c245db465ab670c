"""Agents that see more than the reward, arms that are ruled out, and a user's own rule."""

import numpy as np
import pytest
from checks import SIGMAS, assert_mean, assert_same_mean, long_if
from pytest import approx

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    Normal,
    ScmsimError,
    ScmsimWarning,
    Study,
    agents,
    draw,
)
from scmsim.bandit import Rule, best_allowed
from scmsim.scenarios import adaptive_trial, parallel_bandit
from scmsim.trial import HIRCT, Records

REACH = [0.1, 0.4, 0.6, 0.9]
MEDIATED = {"X": Categorical([0.25] * 4), "Z": Bernoulli(lambda X: REACH[X])}


def assert_near(values, figure, its_stderr):
    assert abs(values.mean() - figure) < SIGMAS * np.hypot(values.sem(), its_stderr)


def test_sharing_outcomes_through_the_parents():
    world = SCM(MEDIATED | {"Y": Bernoulli(lambda Z: 0.3 + 0.4 * Z)})
    players = {
        "cts": agents.CTS(),
        "ts": agents.Thompson(),
        "cucb": agents.CUCB(),
        "ucb": agents.UCB1(),
    }
    regret = (
        Study(Bandit(world, treatment="X", outcome="Y", observes=["Z"]), players, 2000, 2000)
        .run()
        .regret
    )
    assert_near(regret["cts"], 2.55, 0.03)
    assert regret["ts"].mean() > 9 * regret["cts"].mean()
    assert regret["ucb"].mean() > 2 * regret["cucb"].mean()


def test_cts_with_labels_a_context_and_amounts():
    parent = Categorical(lambda X, C: [1 - REACH[X ^ 3 * C], REACH[X ^ 3 * C]], ["low", "high"])
    world = SCM(
        {
            "C": Bernoulli(0.5),
            "X": MEDIATED["X"],
            "Z": parent,
            "Y": Normal(lambda Z: 900.0 - (Z == "high"), 1),
        }
    )
    bandit = Bandit(world, treatment="X", outcome="Y", context=["C"], observes=["Z"], good="lower")
    regret = Study(bandit, {"cts": agents.CTS(), "ts": agents.Thompson()}, 1000, 200).run().regret
    assert regret["cts"].mean() < regret["ts"].mean() / 3


def test_cts_says_when_its_assumption_fails():
    world = SCM(MEDIATED | {"Y": Bernoulli(lambda Z, X: 0.1 * X + 0.4 * Z)})
    with pytest.warns(ScmsimWarning, match="only through 'Z'"):
        Study(
            Bandit(world, treatment="X", outcome="Y", observes=["Z"]), {"a": agents.CTS()}, 5, 1
        ).run()
    with pytest.raises(ScmsimError, match="needs the bandit's observes="):
        Study(Bandit(world, treatment="X", outcome="Y"), {"a": agents.CTS()}, 5, 1).run()


def test_bounds_on_the_arms_means():
    bandit = Bandit(adaptive_trial.world(0.5, 0.67), treatment="X", outcome="Y")
    players = {
        "bounded": agents.KLUCB(arm_bounds=[(0.02, 0.62), (0.33, 0.73)]),
        "dropped": agents.KLUCB(arm_bounds={0: (0, 0.55), 1: (0.6, 1)}),
        "plain": agents.KLUCB(),
    }
    regret = Study(bandit, players, 2000, 2000).run().regret
    assert_near(regret["bounded"], 0.6, 0.2)
    assert_near(regret["plain"], 12.8, 0.5)
    assert not regret["dropped"].any()
    lower = Bandit(bandit.world, treatment="X", outcome="Y", good="lower")
    assert not Study(lower, {"a": players["dropped"]}, 100, 5).run().regret["a"].any()
    with pytest.raises(ScmsimError, match=r"needs \(low, high\) for each"):
        Study(bandit, {"a": agents.KLUCB(arm_bounds=[(0.7, 0.2), (0, 1)])}).run()


@pytest.mark.parametrize(("rare", "figure"), parallel_bandit.REFERENCE.items())
def test_the_parallel_bandit(rare, figure):
    study = parallel_bandit.study(rare)
    regret = Study(study.bandit, {"a": agents.Parallel()}, 400, 3000).run().simple_regret["a"]
    assert_near(regret, figure, 0.003 if rare == 20 else 0.0002)


def test_thompson_allocation_against_the_other_designs():
    null, effect = adaptive_trial.replicate(20_000).values()
    figures = [null.loc["Thompson", "reject"], null.loc["Thompson", "control_bias"]]
    figures += [effect.loc["Thompson", "reject"], effect.loc["Thompson", "on_better_arm"]]
    assert figures == approx([0.081, -0.025, 0.556, 0.864], abs=SIGMAS * 0.0035)
    assert null["reject"].iloc[:2].tolist() == approx([0.053, 0.055], abs=SIGMAS * 0.0016)
    assert effect.loc["group-sequential", "patients"] < 170


def ruled(arms, **settings):
    """The last arm is far the best, and is not allowed where B is 1."""
    world = {
        "B": Bernoulli(0.4),
        "C": Normal(0, 1),
        "P": Categorical([1 / arms] * arms),
        "X": lambda P: P,
    }
    world |= {
        "Z": Bernoulli(lambda X: 0.1 + 0.8 * X / (arms - 1)),
        "Y": Bernoulli(lambda Z: 0.1 + 0.8 * Z),
    }
    roles = {
        "treatment": "X",
        "outcome": "Y",
        "intents": ["P"],
        "context": ["C"],
        "observes": ["Z"],
    }
    return Bandit(SCM(world), **roles, allowed={arms - 1: lambda B: not B}, **settings)


QUICK = ("CTS", "EXP3", "Follow", "Gittins", "KLUCB", "RDC", "Random", "Thompson")


# These refuse allowed=, or are designs, whose own tests cover it.
OTHERS = {"Parallel", "GPUCB", "PosteriorSampling", "QLearning", "UCDTR"}
OTHERS |= {"LUCB", "SuccessiveHalving", "TrackAndStop", "BayesianAdaptive", "GroupSequential"}


@pytest.mark.parametrize(
    "name", [long_if(name not in QUICK, name) for name in agents.__all__ if name not in OTHERS]
)
def test_every_built_in_agent_keeps_to_the_allowed_arms(name):
    bandit = ruled(2 if name == "CausalThompson" else 3)
    records = Records(bandit, observational=50, experimental=50)
    given = dict.fromkeys(("CausalThompson", "RDCPlus", "RDCStar"), records) | {
        "Transfer": HIRCT(bandit, 200),
        "Restarting": agents.Thompson(),
    }
    agent = getattr(agents, name)(*([given[name]] if name in given else []))
    results = Study(bandit, {"a": agent}, 1000, 20).run()  # A forbidden choice would be an error.
    best = results.arms.query(f"arm == {bandit.arms[-1]}")["n"].mean()
    assert (150 if name in ("Random", "Follow", "EXP3") else 300) < best < 620


@pytest.mark.parametrize("yardstick", ["state", "fixed"])
def test_regret_is_against_the_best_allowed_arm(yardstick):
    bandit = ruled(3, yardstick=yardstick)
    regret = Study(bandit, {"a": agents.Random()}, 100, 500).run().regret["a"]
    assert_mean(regret / 100, 0.6 * 0.32 + 0.4 * 0.16)


def test_the_value_of_the_best_policy_keeps_to_them_too():
    world = adaptive_trial.world().extend({"B": Bernoulli(0.4)})
    bandit = Bandit(world, treatment="X", outcome="Y", allowed={1: lambda B: B == 0})
    assert (bandit.value(), bandit.floor()) == approx((0.6 * 0.5 + 0.4 * 0.3, 0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"allowed": {1: lambda Z: Z}}, "'Z' is the outcome or depends on"),
        ({"allowed": {7: lambda B: B}}, "7"),
        ({"allowed": {1: False}}, "maps arms to functions"),
        ({"allowed": {1: lambda B: 2 * B}}, "must return True or False"),
        ({"allowed": dict.fromkeys(range(3), lambda B: B)}, "rules out every arm"),
        ({"observes": ["z"]}, "Did you mean 'Z'"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(ScmsimError, match=message):
        Study(
            Bandit(ruled(3).world, treatment="X", outcome="Y", **settings),
            {"a": agents.Random()},
            9,
            1,
        ).run()


class OwnThompson(Rule):
    @staticmethod
    def pick(state, group, features, rng):
        for arm in range(state.arms):
            n, wins, _ = state.beliefs[group, arm]
            state.scores[arm] = draw.beta(rng, 1 + wins, 1 + n - wins)
        return best_allowed(state, rng), None


@pytest.mark.parametrize(
    "within",
    [
        lambda rule: rule,
        lambda rule: agents.RDC(explore=rule),
        pytest.param(lambda rule: agents.HIRDC(explore=rule), marks=pytest.mark.long),
    ],
    ids=["alone", "RDC", "HIRDC"],
)
def test_a_users_rule_is_as_good_as_ours(within):
    players = {"own": within(OwnThompson()), "ours": within(agents.Thompson())}
    regret = Study(ruled(3), players, 500, 300).run().regret
    assert_same_mean(regret["own"], regret["ours"])
