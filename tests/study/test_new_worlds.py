"""A function that makes each repetition's world; several estimands; individual effects."""

import gc
import itertools
import weakref
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean
from pytest import approx

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    EstimatorStudy,
    IndividualEffects,
    Normal,
    ScmsimError,
    Study,
    agents,
    load,
)
from scmsim.compiler.kernel import Kernel
from scmsim.scenarios import random_worlds
from scmsim.scm import world_of


def coins(rng, most=4):
    p = rng.random(rng.integers(2, most + 1))
    world = SCM({"X": Categorical([1 / len(p)] * len(p)), "Y": Bernoulli(lambda X: p[X])})
    return Bandit(world, treatment="X", outcome="Y")


def study_of(function=coins, repetitions=40):
    return Study(function, {"a": agents.Random(), "b": agents.Thompson()}, 60, repetitions)


def test_each_repetition_is_that_of_a_study_of_its_own_bandit():
    study = study_of(repetitions=6)
    results, log = study.run(), study.log("b", 6)
    for repetition in range(6):
        own = study_of(study.bandit_of(repetition), 6).run()
        for table in ("regret", "realized_regret", "simple_regret"):
            assert (
                getattr(own, table).loc[repetition].equals(getattr(results, table).loc[repetition])
            )
        assert (
            study.trace(repetition, "b").trials["X"].tolist()
            == log["X"][log["repetition"] == repetition].tolist()
        )
    with pytest.raises(ScmsimError, match="different arms"):
        _ = results.arms


def test_random_arms_have_the_bayesian_regret_of_uniform_order_statistics():
    results = Study(lambda rng: coins(rng, 2), {"a": agents.Random()}, 60, 300).run()
    assert_mean(results.regret["a"], 60 * (2 / 3 - 1 / 2))
    assert results.arms["n"].sum() == 60 * 300


def test_it_is_stored_resumed_and_sent_away(tmp_path):
    study_of(repetitions=10).run(out=tmp_path)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        study_of().run(out=tmp_path, executor=pool)
    stored, fresh = load(tmp_path), study_of().run()
    for table in ("regret", "simple_regret", "measures", "curves"):
        pd.testing.assert_frame_equal(getattr(stored, table), getattr(fresh, table))
    stored.report(tmp_path.parent / "report.html")
    with pytest.raises(ScmsimError, match="function that makes the worlds differs"):
        study_of(lambda rng: coins(rng)).run(out=tmp_path)


def test_a_world_with_an_estimated_yardstick_is_not_called_exact():
    def make(rng):
        noise = {"U": Normal(0, 1), "X": Bernoulli(0.5), "M": Normal(lambda X, U: X + U, 1)}
        hard = Bandit(SCM(noise | {"Y": lambda M: np.sin(M)}), treatment="X", outcome="Y")
        return hard if rng.random() < 0.3 else coins(rng, 2)

    summary = Study(make, {"a": agents.Random()}, 10, 8, seed=1).run().summary()
    assert (summary["yardstick_error"] > 0).all()


SEEDS = itertools.count()


def fails_sometimes(rng):
    return coins(rng) if rng.random() < 0.9 else 1 / 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (fails_sometimes, r"ZeroDivisionError.* in repetition \d"),
        (lambda rng: coins(rng).world, "must return a Bandit"),
        (lambda rng: coins(np.random.default_rng()), "draw only from rng"),
        (
            lambda rng: coins(np.random.default_rng(next(SEEDS))),
            "remember",
        ),
    ],
)
def test_a_function_that_fails_or_cannot_be_repeated(function, message):
    with pytest.raises(ScmsimError, match=message):
        study_of(function).run()


def trial(rng):
    effect, slope = rng.normal(size=2)
    mean = lambda X, C: C + X * (effect + slope * C)  # noqa: E731
    return SCM({"C": Normal(0, 1), "X": Bernoulli(0.5), "Y": Normal(mean, 1)})


def regression(rows):
    x = np.column_stack([rows["X"], rows["X"] * rows["C"], rows["C"], np.ones(len(rows))])
    slopes, squares = np.linalg.lstsq(x, rows["Y"])[:2]
    reach = 1.97 * np.sqrt(squares[0] / (len(x) - 4) * np.linalg.inv(x.T @ x)[0, 0])
    return {
        "at 0": (slopes[0], slopes[0] - reach, slopes[0] + reach),
        "each": lambda patients: slopes[0] + slopes[1] * patients["C"],
    }


TRUTHS = {
    "at 0": lambda world: world.do(C=0).effect("X", "Y", n=1000),
    "each": IndividualEffects("X", "Y", patients=500),
}


def test_several_estimands_against_each_worlds_own_truth(tmp_path):
    estimators = {"ols": regression, "none": lambda rows: {"each": lambda patients: 0}}
    study = EstimatorStudy(trial, estimators, TRUTHS, n=400, repetitions=200)
    with pytest.warns(match="'none' failed for 'at 0' in 200 of 200"):
        results = study.run(out=tmp_path)
    summary = results.summary()
    # Each arm's two coefficients have the variance 1 / 200.
    for row, name, truth in [
        (("ols", "at 0"), "bias", 0),
        (("ols", "at 0"), "rmse", 0.1),
        (("ols", "at 0"), "coverage", 0.95),
        (("ols", "each"), "pehe", 0.02),
        (("none", "each"), "pehe", 2),
    ]:
        assert abs(summary[name][row] - truth) < SIGMAS * summary[f"{name}_stderr"][row]
    assert results.estimates["truth"][3] == approx(TRUTHS["at 0"](study.world_of(3)))
    assert regression(study.rows(3))["at 0"][0] == results.estimates["estimate"][3]
    pd.testing.assert_frame_equal(load(tmp_path).summary(), summary)
    assert [axes.get_title() for axes in results.plot().axes][-1] == "PEHE"
    assert "pehe" in repr(results)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (1.0, "a dictionary with some of the keys"),
        ({"at O": 1}, "a dictionary with some of the keys"),
        ({"each": 0.5}, "a function of the patients"),
        ({"each": lambda patients: [1, 2]}, "one effect for each"),
    ],
)
def test_an_answer_of_another_form(answer, message):
    with pytest.raises(ScmsimError, match=message):
        EstimatorStudy(trial, {"a": lambda rows: answer}, TRUTHS, n=9, repetitions=2).run()


@pytest.mark.parametrize("mechanism", random_worlds.MECHANISMS)
def test_random_worlds_are_seeded_confounded_and_compile_nothing(mechanism, monkeypatch):
    monkeypatch.setattr("scmsim.compiler.allowance.WITHOUT_COMPILING.seconds", 1e9)
    SCM({"A": Normal(0, 1)}).sample(10**6), SCM({"A": Bernoulli(0.5)}).sample(10**6)
    load = Kernel.load
    monkeypatch.setattr(Kernel, "load", lambda k, t: "equation" not in k._bindings and load(k, t))
    ordered, spreads = [], []
    for seed in range(40):
        world = random_worlds.world(seed, mechanism=mechanism, hidden=seed % 3)
        rows = world.sample(2000, 0)
        assert len(rows.columns) == 10
        assert bool(world.adjustment_sets("X", "Y")) == (seed % 3 == 0)
        variances = rows.drop(columns="X").var()
        edges = world.graph.subgraph(variances.index).edges
        ordered.append(np.mean([variances[a] < variances[b] for a, b in edges]))
        study = EstimatorStudy(
            world, {"0": lambda _: lambda _: 0}, IndividualEffects("X", "Y"), 5, 1
        )
        spreads.append(study.run().summary()["pehe"].item())
        assert nx.has_path(world.graph, "X", "Y")
    assert min(spreads) > 0
    assert rows.equals(random_worlds.world(39, mechanism=mechanism).sample(2000, 0))
    if mechanism != "table":
        assert_mean(ordered, 0.5)


def test_a_model_that_is_dropped_is_freed():
    world = random_worlds.world(0)
    world.sample(100)
    node = weakref.ref(world_of(world).nodes["Y"].parents[1])
    del world
    gc.collect()
    assert node() is None
