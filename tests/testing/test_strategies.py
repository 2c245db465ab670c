"""The strategies keep their promises, reach the corners, and shrink."""

import itertools
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import scmsim
from scmsim import SCM, ScmsimError, Uniform
from scmsim.scm import world_of
from scmsim.testing import (
    causal_graph,
    evidence,
    falsify,
    finite_models,
    graphs,
    intent_bandits,
    interventions,
    linear_models,
)


def rebuilt(drawn):
    names = ("SCM", "Bandit", "Table", "Normal", "Linear", "Noisy")
    scope = {name: getattr(scmsim, name) for name in names}
    return eval(repr(drawn), scope | {"causal_graph": causal_graph})


def rows(world):
    return [
        row
        for mechanism in world_of(world).mechanisms.values()
        for row in mechanism.terms[0].masses.reshape(-1, mechanism.terms[0].masses.shape[-1])
    ]


@given(graphs(["A", "Z1", "C"], others=(1, 2), confounders=(1, 3)))
def test_graphs_have_the_shape_asked_for(graph):
    hidden = [name for name, latent in graph.nodes(data="latent") if latent]
    assert 1 <= len(hidden) <= 3
    assert 4 <= len(graph) - len(hidden) <= 5
    assert all(graph.out_degree(name) == 2 and not graph.pred[name] for name in hidden)
    assert nx.is_directed_acyclic_graph(nx.compose(graph, nx.DiGraph([("A", "Z1"), ("Z1", "C")])))
    again = rebuilt(graph)
    assert (dict(again.nodes), set(again.edges)) == (dict(graph.nodes), set(graph.edges))


def test_every_graph_of_three_variables_is_reached():
    seen = set()
    shapes = graphs((), others=(3, 3), confounders=0)
    falsify(lambda graph: seen.add(frozenset(graph.edges)), graph=shapes)
    assert len(seen) == 25


@given(finite_models() | linear_models() | intent_bandits(noise=1))
def test_the_source_rebuilds_the_model(drawn):
    first, second = (getattr(each, "world", each) for each in (drawn, rebuilt(drawn)))
    assert first.sample(50, 0, include_latent=True).equals(
        second.sample(50, 0, include_latent=True)
    )


@given(st.booleans(), st.data())
def test_a_model_keeps_to_its_graph(monotone, data):
    graph = nx.DiGraph([('it\'s "X"\n', "Y"), ("N_Y", "Y")])
    world = rebuilt(data.draw(finite_models(graph, states=10, positive=True, monotone=monotone)))
    directed, confounded = world.latent_projection()
    assert set(directed.edges) == set(graph.edges)
    assert not confounded.edges
    assert not monotone or len(world.graph) == 3
    assert min(map(min, rows(world))) > 0


@given(intent_bandits(arms=(3, 4), classes=(3, 3), actors=(2, 3), noise=0.3))
def test_a_bandits_classes_are_as_named(bandit):
    assert [{name[0] for name in members} for members in bandit.classes] == [{"A"}, {"B"}, {"C"}]
    assert len(bandit.arms) in (3, 4)


@given(finite_models() | linear_models(), st.data())
def test_evidence_is_possible(world, data):
    do = data.draw(interventions(world))
    seen = data.draw(evidence(world, do=do))
    for name, value in seen.items():
        assert world.expectation(name, do=do, given=seen, method="exact") == pytest.approx(value)


@pytest.mark.parametrize(
    "corner",
    [
        lambda world: all(max(row) == 1 for row in rows(world)),
        lambda world: 0 < world.probability({"X": 1}) <= 0.01,
        lambda world: abs(world.effect("X", "Y")) < 1e-12 < world.probability({"Y": 1}) < 1,
    ],
    ids=["deterministic", "rare", "tied"],
)
def test_corners_are_reached(corner):
    assert not falsify(lambda world: not corner(world), world=finite_models("X -> Y", states=2))


@pytest.mark.parametrize("seed", range(3))
def test_a_counterexample_is_small_and_round(seed):
    def seeing_is_doing(world):
        seen = world.probability({"Y": 1}, given={"X": 1})
        return seen == pytest.approx(world.probability({"Y": 1}, do={"X": 1}))

    world = falsify(seeing_is_doing, world=finite_models(), seed=seed).counterexample["world"]
    assert (len(world.graph), len(world.graph.edges)) == (3, 2)
    assert set(np.concatenate(rows(world))) <= {0, 0.5, 1}
    assert len(rows(world)) == 5


def test_a_verdict_counts_what_was_tried():
    def claim(n):
        assume(n % 2)
        assert n < 10**9, "too large"

    verdict = falsify(claim, n=st.integers(0, 9))
    assert str(verdict) == "No counterexample in 5 examples (5 more skipped)."
    assert str(falsify(claim, n=st.just(10**9 + 1))) == "# Refuted. too large\nn = 1000000001"


def test_a_claims_own_error_is_no_counterexample():
    with pytest.raises(ZeroDivisionError):
        falsify(lambda n: 1 / n > 0, n=st.integers(0, 3))


def test_examples_compile_nothing(tmp_path):
    script = """
from numba.core import event
from scmsim.testing import *

def ask(world, do, seen):
    world.expectation("Y", do=do, factual=seen)

bandits = intent_bandits(noise=0.5).map(lambda bandit: bandit.world)
with event.install_recorder("numba:compile") as compiled:
    for worlds in (finite_models(), linear_models(), bandits):
        assert falsify(ask, world=worlds, do=interventions, seen=evidence, examples=40)
print(len(compiled.buffer))
"""
    environment = os.environ | {"SCMSIM_CACHE": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.stdout.split() == [b"0"], done.stderr.decode()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: causal_graph("X -> Y -> X"), "cycle X -> Y -> X"),
        (lambda: causal_graph("X => Y"), "The arrows are"),
        (lambda: causal_graph("X --> Y"), "The arrows are"),
        (lambda: causal_graph("X -> Y", latent="U"), "'U'"),
        (lambda: finite_models(states=1), "states must be at least 2"),
        (lambda: graphs(others=12), "1 to 12"),
        (lambda: intent_bandits(noise=4), "probability"),
        (lambda: evidence(SCM({"U": Uniform(0, 1)}), "U"), "'U' are unknown"),
        (lambda: falsify(lambda world: True, model=finite_models()), "world"),
        (lambda: falsify(lambda seen: True, seen=evidence), "earlier argument"),
        (lambda: falsify(lambda n: n - 1, n=st.integers()), "True or False"),
        (lambda: falsify(lambda n: assume(False), n=st.integers()), "nothing was tested"),
        (lambda: falsify(lambda n: True, n=3), "needs a strategy"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(ScmsimError, match=message):
        attempt()


def test_a_survey_tries_each_example_and_leaves_other_strategies_to_hypothesis():
    seen = set()
    verdict = falsify(lambda world: seen.add(repr(world)), world=finite_models(), examples=200)
    assert (verdict.held, len(seen) > 190) == (200, True)
    assert not falsify(lambda world, n: n < 5, world=finite_models(), n=st.integers(0, 9))
    rare = finite_models().filter(lambda world: len(world.graph) > 6)
    assert falsify(lambda world: len(world.graph) > 6, world=rare, examples=20).held == 20


def test_what_only_the_survey_meets_is_still_reported():
    calls = itertools.count()
    assert not falsify(lambda world: next(calls) != 3, world=finite_models("X -> Y"), examples=5)
    calls = itertools.count()
    with pytest.raises(ZeroDivisionError):
        falsify(lambda world: 1 / (next(calls) - 3) != 0, world=finite_models("X -> Y"), examples=5)


def test_held_counts_the_examples_before_the_first_failure():
    outcomes = []

    def claim(world):
        outcomes.append(not 0.41 < world.probability({"Y": 1}) < 0.45)
        return outcomes[-1]

    assert falsify(claim, world=finite_models("X -> Y")).held == outcomes.index(False)
