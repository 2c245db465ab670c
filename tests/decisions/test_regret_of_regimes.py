"""Regret over several decisions, against the values that `best_regime` and `do` give."""

import itertools

import numpy as np
import pytest
from checks import SIGMAS, assert_mean
from decision_worlds import WHOLE, illness, random_world
from pytest import approx

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    Clock,
    Equation,
    Normal,
    PythonAgent,
    ScmsimError,
    Shared,
    Study,
)
from scmsim.agents import Follow, PosteriorSampling, Random, Thompson
from scmsim.scenarios import two_visits

SEES = {
    "the whole history": WHOLE,
    "natural values": {"X1": ["S1", "X1"], "X2": ["S1", "X1", "S2", "X2"]},
    "the latest state": {"X1": ["S1"], "X2": ["S2"]},
    "nothing": {"X1": [], "X2": []},
}


def random_regime(sees, sizes, seed):
    rng, rules = np.random.default_rng(seed), {}
    for name, seen in sees.items():
        table = rng.integers(sizes[name], size=[sizes[each] for each in seen])
        rules[name] = Equation(seen, lambda *cell, table=table: int(table[cell]))
    return rules


def per_patient(bandit, agent, horizon=400, repetitions=100):
    results = Study(bandit, {"a": agent}, horizon, repetitions).run()
    assert results.by_decision["regret"].sum() == approx(results.regret["a"].mean())
    return results.regret["a"] / horizon, results.realized_regret["a"] / horizon


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", SEES)
def test_a_fixed_regime_loses_the_best_value_less_its_own(kind, seed):
    (world, sizes), sees, good = random_world(seed), SEES[kind], ["higher", "lower", 0][seed]
    bandit, sign = Bandit(world, decisions=sees, outcome="Y", good=good), 1 if seed == 0 else -1
    best = world.best_regime("Y", sees, good="higher" if seed == 0 else "lower")
    for rules in (random_regime(sees, sizes, seed), {}):
        gap = sign * (best.value - world.do(rules).expectation("Y"))
        for regret in per_patient(bandit, Follow(rules)):
            assert abs(regret.mean() - gap) < SIGMAS * regret.sem() + 1e-12
    summary = Study(bandit, {"a": Follow(best)}, 50, 5).run().summary().loc["a"]
    assert (summary["regret"], summary["optimal_rate"]) == (0, 1)


def test_each_decision_is_charged_with_what_it_loses():
    bandit = two_visits.study().bandit
    world, best = bandit.world, bandit.world.best_regime("Y", bandit.decisions)
    half = world.do(best.rules | {"X1": Bernoulli(0.5)}).expectation("Y")
    table = Study(bandit, {"a": Random()}, 1000, 200).run().by_decision.loc["a"] / 1000
    for name, loss in {"X1": 0.645 - half, "X2": half - 0.4625}.items():
        assert abs(table.loc[name, "regret"] - loss) < SIGMAS * table.loc[name, "stderr"]


class Remembering(PythonAgent):
    def choose(self, seen):
        self.sign = seen.values.get("S", getattr(self, "sign", 0))
        return self.sign


def test_an_agent_that_remembers_more_than_is_seen_gets_the_credit():
    equations = {"U": Bernoulli(0.5), "S": lambda U: U, "A": Bernoulli(0.5), "B": Bernoulli(0.5)}
    world = SCM(equations | {"Y": Bernoulli(lambda U, B: 0.1 + 0.8 * (U == B))}, latent=["U"])
    bandit = Bandit(world, decisions={"A": ["S"], "B": []}, outcome="Y")
    assert_mean(per_patient(bandit, Remembering(), 100, 40)[0], 0.5 - 0.9)


@pytest.mark.parametrize("count", [3, 30])
def test_a_bare_name_stands_for_every_visit(count):
    world = illness(count)
    bandit = Bandit(world, decisions={"A": ["L"]}, outcome="cost", good="lower")
    assert list(bandit.decisions.items())[-1] == (f"A{count}", (f"L{count}",))
    best = world.best_regime("cost", {"A": ["L"]}, good="lower").value
    for regret in per_patient(bandit, Random(), 100):
        assert_mean(regret, world.expectation("cost") - best)
    lagged = Bandit(world, decisions={"A": ["L", "A_last"]}, outcome="cost").decisions
    assert (lagged["A1"], lagged["A2"]) == (("L1",), ("L2", "A1"))


def continuous(**more):
    equations = {"S1": Normal(0, 1), "X1": Bernoulli(0.5), "S2": Normal(lambda X1: X1, 1)}
    return SCM(equations | {"X2": Bernoulli(0.5), "Y": Normal(lambda S2, X2: X2 * S2, 1)} | more)


def test_where_no_best_regime_is_found_one_must_be_given():
    world, sees = continuous(), {"X1": ["S1"], "X2": ["S2"]}
    with pytest.raises(ScmsimError, match="yardstick="):
        Study(Bandit(world, decisions=sees, outcome="Y"), {"a": Random()}).run()
    rules = {"X1": 1, "X2": lambda S2: int(S2 > 0)}
    bandit = Bandit(world, decisions=sees, outcome="Y", yardstick=rules)
    for regret in per_patient(bandit, Random()):
        assert_mean(regret, 1.083315 - 0.25)  # E max(S, 0) for S from N(1, 1).
    assert per_patient(bandit, PosteriorSampling(), 2000, 10)[0].mean() < 0.25


@pytest.mark.parametrize("rules", [{"X1": 0, "X2": lambda S2: S2 % 2}, {"X1": Bernoulli(0.2)}])
def test_a_given_regime_may_be_beaten_or_draw_lots(rules):
    world, _ = random_world(5)
    bandit = Bandit(world, decisions=WHOLE, outcome="Y", yardstick=rules)
    best = world.best_regime("Y", WHOLE)
    for regret in per_patient(bandit, Follow(best)):
        assert_mean(regret, world.do(rules).expectation("Y") - best.value)


@pytest.mark.parametrize("varying", [Clock(), Shared(Categorical([0.5, 0.5], [0, 1]))])
def test_clocks_and_shared_draws_need_a_given_regime(varying):
    equations = {"q": varying, "A": Bernoulli(0.5), "B": Bernoulli(0.5)}
    world = SCM(equations | {"Y": Bernoulli(lambda q, A, B: 0.2 + 0.6 * (q % 2 == A * B))})
    roles = {"decisions": {"A": [], "B": []}, "outcome": "Y"}
    with pytest.raises(ScmsimError, match=r"'q'.*yardstick="):
        Study(Bandit(world, **roles), {"a": Random()}).run()
    rules = {"A": 1, "B": lambda q: q % 2}
    assert_mean(per_patient(Bandit(world, **roles, yardstick=rules), Random())[0], 0.3)


def test_labels_and_fewer_arms_than_values():
    world = SCM(
        {
            "first": Categorical([0.2, 0.3, 0.5], ["a", "b", "c"]),
            "second": Categorical([0.2, 0.3, 0.5], [5, 10, 20]),
            "Y": Categorical(
                lambda first, second: [p := second / 40 + 0.4 * (first == "c"), 1 - p],
                ["well", "ill"],
            ),
        }
    )
    roles = {"decisions": {"first": [], "second": ["first"]}, "outcome": "Y", "good": "well"}
    bandit = Bandit(world, **roles, arms={"first": ["c", "b"]})
    mean = np.mean([s / 40 + 0.4 * (f == "c") for f, s in itertools.product("cb", (5, 10, 20))])
    assert_mean(per_patient(bandit, Random())[0], 0.9 - mean)
    results = Study(bandit, {"a": PosteriorSampling()}, 3000, 3).run()
    assert world.do(results.regime("a")).probability({"Y": "well"}) == approx(0.9)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"decisions": {"X1": ["S2"], "X2": []}}, "reads the future: 'S2'"),
        ({"decisions": {"X1": ["Y"]}}, "reads the future"),
        ({"decisions": {"X1": ["U1"]}}, "'U1' is latent"),
        ({"decisions": {"Y": []}}, "both a treatment and the outcome"),
        ({"decisions": WHOLE, "context": ["S1"]}, "does not go with context="),
        ({"decisions": WHOLE, "yardstick": {"S2": 1}}, "S2"),
        ({"decisions": WHOLE, "yardstick": "fixed"}, "a rule for each treatment"),
        ({"decisions": WHOLE, "intents": ["I1"]}, "No decision sees the actor 'I1'"),
        ({}, "needs treatment="),
    ],
)
def test_mistakes(roles, message):
    with pytest.raises(ScmsimError, match=message):
        Bandit(two_visits.world(), outcome="Y", **roles)


def test_too_many_histories_and_agents_of_one_decision_are_refused():
    world = illness(20)
    with pytest.raises(ScmsimError, match="65,536"):
        Bandit(world, decisions={"A20": [f"L{n}" for n in range(1, 21)]}, outcome="cost")
    with pytest.raises(ScmsimError, match="Thompson makes only single decisions"):
        Study(two_visits.study().bandit, {"a": Thompson()}).run()
    with pytest.raises(ScmsimError, match="decisions="):
        Study(Bandit(world, treatment="A1", outcome="cost"), {"a": PosteriorSampling()}).run()
