"""The casinos of 2015 and 2017, and Lee and Bareinboim's intervention sets."""

import itertools

import networkx as nx
import numpy as np
import pytest
from checks import SIGMAS, assert_mean, assert_same_mean
from pytest import approx

from scmsim import SCM, Bandit, Bernoulli, Equation, Normal, ScmsimError, Study
from scmsim.agents import EXP3, CausalThompson, Random, RDCPlus, RDCStar, Thompson
from scmsim.scenarios import (
    four_armed_casino,
    greedy_casino,
    paradoxical_switching,
    where_to_intervene,
)
from scmsim.testing import check_agent
from scmsim.trial import HIRCT, Records


@pytest.mark.parametrize("scenario", [greedy_casino, paradoxical_switching, four_armed_casino])
def test_the_published_regret(scenario):
    for table in scenario.replicate(200 if scenario is four_armed_casino else 2000).values():
        for agent, row in table.dropna().iterrows():
            margin = 0 if agent == "RDC*" else max(0.07 * row.published, 1.5)
            gap = row.ours - row.published
            assert (gap if agent == "RDC*" else abs(gap)) <= margin + SIGMAS * row.stderr


def test_causal_thompson_equals_a_plain_implementation():
    pays, best = np.array([[0.4, 0.3], [0.6, 0.15]]).T, np.array([0.6, 0.3])  # [intent, arm]
    generator, runs = np.random.default_rng(0), np.arange(4000)
    counts, regret = np.ones((2, len(runs), 2, 2)), np.zeros(len(runs))
    first = generator.binomial(200, 0.5, len(runs))
    for z, n in enumerate((first, 200 - first)):
        wins = generator.binomial(n, pays[z, z])
        counts[:, :, z, z] += wins, n - wins
    observed = (counts[0] / counts.sum(axis=0))[:, [0, 1], [0, 1]]
    for _ in range(300):
        z = generator.integers(2, size=len(runs))
        wins, losses = counts[:, runs, z]
        draws, q1, q2 = (
            generator.beta(wins, losses),
            (wins / (wins + losses))[runs, 1 - z],
            observed[runs, z],
        )
        draws[runs, np.where(q1 > q2, z, 1 - z)] *= 1 - abs(q1 - q2)
        arms = draws.argmax(axis=1)
        counts[1 * (generator.random(len(runs)) >= pays[z, arms]), runs, z, arms] += 1
        regret += best[z] - pays[z, arms]
    plan = paradoxical_switching.study()
    agents = {"causal": plan.agents["Causal Thompson"]}
    assert_same_mean(Study(plan.bandit, agents, 300, len(runs)).run().regret["causal"], regret)


def test_records_hold_the_observed_and_the_randomised_rates():
    bandit = four_armed_casino.study("paradoxical").bandit
    agent = RDCPlus(Records(bandit, observational=300_000, experimental=200_000))
    found = Study(bandit, {"a": agent}, 1).trace(0).posteriors.query("n > 1")
    table = np.array(four_armed_casino.PAYOUTS["paradoxical"])
    assert found["intent"].isna().tolist() == [True] * 4 + [False] * 4
    assert (
        abs(found["mean"] - [*table.mean(axis=1), *table.diagonal()]) < SIGMAS * found["sd"]
    ).all()


@pytest.mark.parametrize(
    ("task", "sets"),
    [(1, [{"X1", "X2"}]), (2, [{"Z"}, {"X"}]), (3, [{"S", "T"}, {"T", "W"}, {"T", "W", "X"}])],
)
def test_lee_and_bareinboims_tasks(task, sets):
    _, counts, best = where_to_intervene.PUBLISHED[task]
    assert where_to_intervene.world(task).intervention_sets("Y") == sets
    for kind, count in zip(where_to_intervene.KINDS, counts, strict=True):
        bandit = where_to_intervene.study(task, kind).bandit
        assert (len(bandit.arms), bandit.value()) == (count, approx(best, abs=1e-12))


def by_definition(directed, confounded, names):
    """(minimal, possibly optimal), read straight off the definitions."""
    cut = nx.DiGraph(directed)
    cut.remove_edges_from(list(cut.in_edges(names)))
    kept = nx.ancestors(cut, "Y") | {"Y"}
    links = [pair for pair in confounded if set(pair) <= kept - set(names)]
    joined = nx.DiGraph([*cut.subgraph(kept).edges, *links, *(pair[::-1] for pair in links)])
    joined.add_node("Y")
    territory = nx.descendants(joined, "Y") | {"Y"}
    border = {parent for name in territory for parent in cut.pred[name]} - territory
    return set(names) <= kept, border == set(names)


@pytest.mark.parametrize("seed", range(40))
def test_sets_against_brute_force(seed):
    generator, names = np.random.default_rng(seed), [*"ABCDEF", "Y"]
    pairs = list(itertools.combinations(names, 2))
    edges, confounded = ([p for p in pairs if generator.random() < share] for share in (0.4, 0.2))
    directed = nx.DiGraph(edges)
    directed.add_nodes_from(names)
    hidden = {f"U{a}{b}": Bernoulli(0.5) for a, b in confounded}
    equations = {}
    for name in names:
        parents = [*directed.pred[name], *(u for u in hidden if name in u[1:])]
        chances = generator.random([2] * len(parents))
        equations[name] = Bernoulli(Equation(parents, lambda *values, p=chances: float(p[values])))
    world = SCM(hidden | equations, latent=hidden)
    everything = world.intervention_sets("Y", "all")
    verdicts = [by_definition(directed, confounded, chosen) for chosen in everything]
    assert len(everything) == 64
    for place, kind in enumerate(("minimal", "possibly-optimal")):
        expected = [chosen for chosen, v in zip(everything, verdicts, strict=True) if v[place]]
        assert world.intervention_sets("Y", kind) == expected
    # Where only some variables can be set, their possibly-optimal sets still hold the best arm.
    among = ["B", "D", "F"]

    def best(kind):
        return max(
            world.probability({"Y": 1}, do=dict(zip(chosen, values, strict=True)))
            for chosen in map(sorted, world.intervention_sets("Y", kind, among=among))
            for values in itertools.product((0, 1), repeat=len(chosen))
        )

    assert best("possibly-optimal") == approx(best("all"))


def test_regret_is_against_the_best_fixed_arm():
    world, arms = where_to_intervene.world(2), [{}, {"Z": 0}, {"X": 1, "Z": 0}]
    bandit = Bandit(world, treatment=["Z", "X"], outcome="Y", arms=arms)
    assert bandit.arms == ("do()", "do(Z=0)", "do(Z=0, X=1)")
    means = np.array([world.probability({"Y": 1}, do=arm) for arm in arms])
    study = Study(bandit, {"random": Random()}, 100, 2000)
    results = study.run()
    for table in (results.regret, results.realized_regret):
        assert_mean(table["random"], 100 * (means.max() - means.mean()))
    trials = study.trace(0).trials
    assert (trials["optimal"] == (trials["arm"] == "do(Z=0)")).all()
    check_agent(Thompson(), bandit)


def on_sets(**roles):
    world = where_to_intervene.world(3)
    return Bandit(world, **{"treatment": ["W", "X"], "outcome": "Y"} | roles)


def in_a_casino(make):
    bandit = four_armed_casino.study().bandit
    Study(bandit, {"a": make(Records(bandit, observational=10))}, 10, 1).run()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: on_sets(arms="pomis"), "possibly-optimal"),
        (lambda: on_sets(arms=[0, 1]), "a list such as"),
        (lambda: on_sets(arms=[{}, {"S": 1}]), "Unknown treatment 'S'"),
        (lambda: on_sets(arms=[{"X": 1}, {"X": 1}]), "each value once"),
        (lambda: on_sets(context="T"), "arms='minimal'"),
        (lambda: on_sets(intents="T"), "put the actors in context="),
        (lambda: HIRCT(on_sets(), 100), "one treatment"),
        (lambda: in_a_casino(CausalThompson), "two arms"),
        (lambda: in_a_casino(RDCStar), "experimental="),
        (lambda: in_a_casino(lambda records: EXP3(calibration=records)), "prior data"),
        (lambda: RDCPlus(200), "Records"),
        (lambda: Records(on_sets()), "number of records"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ScmsimError, match=message):
        make()


def test_weighing_agents_refuse_real_outcomes():
    world = greedy_casino.world().do(Y=Normal(0, 1))
    bandit = Bandit(world, treatment="X", outcome="Y", intents="intent")
    with pytest.raises(ScmsimError, match="binary outcome"):
        Study(bandit, {"a": CausalThompson(Records(bandit, observational=10))}, 10, 1).run()
