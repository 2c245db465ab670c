"""Worlds with a clock, and agents that forget, against plain references."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_same_mean, long_if
from pytest import approx

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Between,
    Clock,
    Normal,
    PythonAgent,
    Recommender,
    ScmsimError,
    Study,
)
from scmsim.agents import EXP3, HIRDC, KLUCB, RDC, UCB1, Random, Restarting, Thompson
from scmsim.scenarios import changing_habits, swapping_arms
from scmsim.testing import check_agent

SWAP = swapping_arms.world(change=50)
FORGETFUL = [
    Thompson(discount=0.995),
    UCB1(window=1500),
    Restarting(KLUCB()),
    Restarting(Thompson(discount=0.999)),
]


def bandit_of(world, **roles):
    return Bandit(world, treatment="X", outcome="Y", **roles)


def test_the_clock_is_the_rows_number():
    rows = SWAP.sample(300_000, 0, start=2**40)
    assert (rows["t"] == rows.index).all()
    assert (
        Study(bandit_of(SWAP), {"a": Random()}, 70).log(repetitions=2)["t"].tolist()
        == [*range(70)] * 2
    )


def test_a_query_says_when():
    assert SWAP.effect("X", "Y", given={"t": 49}) == approx(-0.4)
    assert SWAP.expectation("Y", do={"X": 1, "t": 50}, method="exact") == approx(0.7)
    assert SWAP.expectation("Y", do={"X": 1}, factual={"t": Between(25, 124)}) == approx(0.6)
    assert SWAP.table("Y", do="X", given={"t": 0})["mean"].tolist() == approx([0.7, 0.3])
    assert SWAP.expectation("X") == 0.5
    assert_mean(SWAP.sample(5000, 0, given={"t": 60, "Y": 1})["X"], 0.7)
    seen = pd.DataFrame({"t": [60, 0], "X": 0, "Y": 1})
    early, late = SWAP.counterfactual(seen, do={"X": 1}, draws=3000).groupby("t")["Y"]
    assert late[1].all()
    assert_mean(early[1], 3 / 7)


@pytest.mark.parametrize(
    "call",
    [
        lambda: SWAP.expectation("Y"),
        lambda: SWAP.probability({"X": 1}, given={"Y": 1}, method="sample"),
        lambda: SWAP.expectation("Y", given=lambda t: t > 5),
        lambda: SWAP.expectation("Y", do={"t": 5}, factual={"Y": 1}),
        lambda: SWAP.causation("X", "Y"),
        lambda: SWAP.sample(5, given={"Y": 1}),
        lambda: SWAP.best_regime("Y", {"X": []}),
        lambda: SWAP.counterfactual(pd.DataFrame({"Y": [1]}), do={"X": 1}),
        lambda: bandit_of(SWAP).value(),
        lambda: bandit_of(SWAP).floor(),
        lambda: Study(bandit_of(SWAP), {"a": Random()}, 9, 2).run().simple_regret,
    ],
)
def test_a_query_is_told_to_say_when(call):
    with pytest.raises(ScmsimError, match=r"say when|at some time"):
        call()


@pytest.mark.parametrize("roles", [{}, {"state": []}, {"yardstick": "fixed"}], ids=str)
def test_regret_is_against_the_best_arm_at_the_time(roles):
    world = {"t": Clock(), "U": Bernoulli(lambda t: 0.2 if t < 50 else 0.9), "X": Bernoulli(0.5)}
    world = SCM(world | {"Y": Bernoulli(lambda X, U: 0.8 if X == U else 0.3)})
    regret = Study(bandit_of(world, **roles), {"a": Random()}, 80, 2000).run().regret["a"]
    assert_mean(regret, (50 * 0.3 + 30 * 0.4) / 2 if roles else 80 * 0.25)


def test_a_world_need_hold_only_up_to_the_horizon():
    rates = np.linspace(0, 1, 200)
    world = SCM(
        {
            "t": Clock(),
            "X": Bernoulli(0.5),
            "M": Bernoulli(lambda t: rates[t]),
            "Y": Normal(lambda X, M, t: X * rates[t] + M, 1),
        }
    )
    bandit = bandit_of(world, context=["t"])
    study, env = Study(bandit, {"a": Thompson(bins=4)}, 200, 1), bandit.environment(200)
    env.reset()
    assert sum(env.step(0)[4]["regret"] for _ in range(200)) == approx(100)
    assert study.trace(0).posteriors.groupby("t")["n"].sum().tolist() == [50] * 4
    with pytest.raises(ScmsimError, match="'M' at t=200"):
        Study(bandit, {"a": Random()}, 201, 1).run()


def test_the_figures_of_swapping_arms():
    (found,) = swapping_arms.replicate(400).values()
    for name, its_stderr in (("Thompson", 11), ("Discounted", 0.5)):
        regret, stderr, reference = found.loc[name]
        assert abs(regret - reference) < SIGMAS * np.hypot(stderr, its_stderr)
    assert found.loc["Restarting", "regret"] < 100


class Recounting(PythonAgent):
    """Weighs all that it has seen anew at each trial."""

    def __init__(self, weights, score):
        self.weights, self.score = weights, score

    def start(self, problem, rng):
        self.rng, self.rows = rng, np.empty((0, 3))

    def choose(self, seen):
        context, arm, outcome = self.rows.T
        weights = self.weights(np.arange(len(arm))[::-1]) * (context == seen.context)
        n, total = (np.bincount(arm.astype(int), w, 2) for w in (weights, weights * outcome))
        return (self.score(self.rng, n, total) + 1e-9 * self.rng.random(2)).argmax()

    def learn(self, seen, arm, outcome):
        self.rows = np.vstack([self.rows, [seen.context, arm, outcome]])


def upper_bounds(rng, n, total):
    return np.where(n > 0, (total + np.sqrt(2 * np.log(max(n.sum(), 1)) * n)) / n.clip(1), 99)


@pytest.mark.parametrize(
    "pair",
    [
        (
            Thompson(discount=0.9),
            Recounting(
                lambda age: 0.9**age, lambda rng, n, s: rng.beta(1 + s, 1 + (n - s).clip(0))
            ),
        ),
        (UCB1(window=30), Recounting(lambda age: 1.0 * (age < 30), upper_bounds)),
    ],
    ids=["discount", "window"],
)
def test_forgetting_counts_the_outcomes_of_all_groups(pair):
    bandit = bandit_of(SWAP.extend({"C": Bernoulli(0.3)}), context=["C"])
    regret = Study(bandit, dict(zip("ab", pair, strict=True)), 100, 400).run().regret
    assert_same_mean(regret["a"], regret["b"])


@pytest.mark.parametrize(
    "rule", [long_if(i > 0, rule, id=str(i)) for i, rule in enumerate(FORGETFUL)]
)
def test_regrouping_does_not_bring_back_what_was_forgotten(rule):
    world = swapping_arms.world(1500).extend({"P": Bernoulli(0.5)})
    players = {"rdc": RDC(explore=rule), "hirdc": HIRDC(explore=rule)}
    regret = Study(bandit_of(world, intents=["P"]), players, 4000, 200).run().regret
    assert_same_mean(regret["rdc"], regret["hirdc"])


@pytest.mark.parametrize("rule", [long_if(i == 2, FORGETFUL[i], id=str(i)) for i in range(3)])
def test_a_rule_that_forgets_is_an_agent_like_any_other(rule, tmp_path):
    check_agent(copy.deepcopy(rule))
    clinic = Recommender(pickle.loads(pickle.dumps(rule)), arms=[0, 1])
    for _ in range(20):
        advice = clinic.recommend()
        clinic.record(advice.patient, advice.arm)
    clinic.save(tmp_path / "a.json")
    assert Recommender.load(tmp_path / "a.json").estimates().equals(clinic.estimates())
    Study(bandit_of(SWAP), {"a": rule}, 9, 2).run(out=tmp_path / "a")
    with pytest.raises(ScmsimError, match="'a' differs"):
        Study(bandit_of(SWAP), {"a": Restarting(Thompson())}, 9, 2).run(out=tmp_path / "a")


@pytest.mark.parametrize("change", [1000, 10**6])
def test_restarting_on_amounts_of_any_scale(change):
    world = SCM(
        {
            "t": Clock(),
            "X": Bernoulli(0.5),
            "Y": Normal(lambda X, t: 1e6 + 1e-3 * (X == (t >= change)), 1e-3),
        }
    )
    players = {
        "plain": Thompson(),
        "restarting": Restarting(Thompson()),
        "discounted": Thompson(discount=0.99),
    }
    regret = 1e3 * Study(bandit_of(world), players, 2000, 100).run().summary()["regret"]
    # With no change, forgetting costs less than a fifth of the regret of random choices.
    most = regret["plain"] / 2 if change < 2000 else 200
    assert regret[["restarting", "discounted"]].max() < most


def test_restarting_follows_the_physicians_habits():
    study = changing_habits.study()
    players = {name: study.agents[name] for name in ("HI-RDC", "Restarting")}
    assert (
        Study(study.bandit, players, 10_000, 60).run().compare("Restarting", "HI-RDC")["high"] < 0
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Thompson(discount=1.5), "at most 1"),
        (lambda: Thompson(discont=0.5), "Did you mean 'discount'"),
        (lambda: UCB1(window=0), "at least 1"),
        (lambda: Restarting(HIRDC()), "a rule such as"),
        (lambda: Restarting(EXP3()), "cannot be restarted"),
        (lambda: SWAP.expectation("Y", given={"t": Between(5)}), "must hold 1 to"),
        (lambda: SWAP.expectation("Y", given={"t": -1}), "at least 0"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()
