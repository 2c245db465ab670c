"""Fitted models against those that made their tables, and studies of estimators."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean, assert_same_mean
from pytest import approx
from scipy import stats
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Categorical,
    EstimatorStudy,
    Graph,
    Linear,
    Logistic,
    LogNormal,
    Missing,
    NegativeBinomial,
    Normal,
    ScmsimError,
    ScmsimWarning,
    Study,
    Sweep,
    Uniform,
    agents,
    load,
)
from scmsim.agents import LinearThompson, Thompson

CLINIC = SCM(
    {
        "age": Uniform(30, 80),
        "sex": Categorical([0.4, 0.6], ["f", "m"]),
        "X": Bernoulli(Logistic({"age": 0.04}, -2)),
        "crp": LogNormal(lambda sex, X: 1 + 0.5 * (sex == "m") - 0.4 * X, 0.6),
        "stays": NegativeBinomial(lambda age: np.exp(age / 30), 0.5),
        "grade": Categorical(lambda age: [1 - age / 90, age / 180, age / 180], ["a", "b", "c"]),
        "Y": Normal(lambda age, X: ((age - 55) / 10) ** 2 + 2 * X, 1),
        "Z": Normal(Linear({"Y": 0.5}), 1),
    }
)


@pytest.fixture(scope="module")
def fitted():
    return SCM.fit(Graph(CLINIC), CLINIC.sample(20_000, 0))


def test_each_variable_gets_the_mechanism_that_made_it(fitted):
    expected = {
        "sex": "table",
        "X": "logistic",
        "crp": "lognormal",
        "stays": "count",
        "Y": "additive normal",
        "Z": "normal",
        "age": "empirical",
    }
    table = fitted.diagnostics
    assert table["mechanism"][list(expected)].to_dict() == expected
    assert table.loc["Z", "log_likelihood"] == approx(
        -stats.norm.entropy(), abs=SIGMAS * (0.5 / 4000) ** 0.5
    )
    assert (table["gain"].dropna() > 0).all()


def test_a_fitted_model_answers_as_the_true_one_does(fitted):
    for do in ({}, {"X": 1}, {"age": 35, "sex": "m"}):
        ours, theirs = (
            pd.get_dummies(w.do(do).sample(1000, i)) for i, w in enumerate((fitted, CLINIC))
        )
        for name in theirs:
            assert_same_mean(ours[name], theirs[name])
    assert fitted.effect("X", "Y") == approx(2, abs=SIGMAS * 2 / 20_000**0.5)
    seen = CLINIC.sample(5, 1)
    assert fitted.counterfactual(seen, do={"X": 1})["Y"].tolist() == approx(
        (seen["Y"] + 2 * (1 - seen["X"])).tolist(), abs=0.1
    )


def test_a_fitted_model_is_a_bandits_world(fitted, tmp_path):
    study = Study(Bandit(fitted, treatment="X", outcome="Y"), {"a": agents.Random()}, 100, 200)
    assert_mean(study.run(out=tmp_path / "a").regret["a"], 50 * fitted.effect("X", "Y"))
    with ThreadPoolExecutor(1) as pool:
        assert study.run(executor=pool).regret.equals(study.run(out=tmp_path / "a").regret)


def test_tables_are_the_counts():
    rows = pd.DataFrame(
        {
            "A": ["x", "x", "y", "y", "z"],
            "B": [2, 5, 2, 5, 5],
            "C": [0, 1, 0, 1, 1],
            "n": [10, 30, 5, 15, 40],
        }
    )
    world = SCM.fit("A -> B", rows, weights="n")
    assert world.distribution(["A", "B"])["probability"].tolist() == approx(
        [0.1, 0.3, 0.05, 0.15, 0, 0.4]
    )
    assert SCM.fit("A -> C <- B", rows, weights="n").diagnostics.loc["C", "unseen"] == 1


def test_a_users_own_choices():
    chosen = {
        "Y": DecisionTreeRegressor(min_samples_leaf=30),
        "X": DecisionTreeClassifier(max_depth=2),
        "crp": "normal",
        "Z": Normal(Linear({"Y": 9}), 1),
    }
    world = SCM.fit(Graph(CLINIC), CLINIC.sample(4000, 0), mechanisms=chosen)
    assert world.diagnostics["mechanism"][list(chosen)].tolist() == [
        "DecisionTreeRegressor",
        "DecisionTreeClassifier",
        "normal",
        "given",
    ]
    assert world.effect("X", "Z", n=20_000) == approx(18, rel=0.1)
    assert world.sample(20_000, 0)["X"].mean() == approx(
        CLINIC.expectation("X"), abs=SIGMAS * 0.009
    )


def test_with_hidden_causes_only_identified_effects_are_settled():
    door = {
        "U": Bernoulli(0.5),
        "X": Bernoulli(lambda U: 0.2 + 0.6 * U),
        "M": Bernoulli(lambda X: 0.2 + 0.6 * X),
    }
    world = SCM(door | {"Y": Bernoulli(lambda M, U: 0.5 + 0.3 * M - 0.4 * U)}, ["U"])
    rows = world.sample(20_000, 0)
    fits = [SCM.fit(world, rows, seed=seed) for seed in range(3)]
    effects = [each.effect("X", "Y") for each in fits]
    assert effects == approx([Graph(world).effect(rows, "X", "Y").estimate] * 3, abs=1e-3)
    with pytest.raises(ScmsimError, match=r"not identified.*Sharp bounds"):
        SCM.fit("X -> Y, X <-> Y", rows).effect("X", "Y")
    for model in (fits[0], fits[0].do(X=1), fits[0].extend({"Z": 0})):
        assert "one of many" in repr(model)


@pytest.mark.parametrize(
    ("graph", "chosen", "message"),
    [
        ("X -> Y, X <-> Y", {}, "'Y' is not"),
        ("X -> weight", {}, "no column 'weight'"),
        ("X -> Y", {"age": "normal"}, "variable of the graph 'age'"),
        ("X -> Y", {"Y": "lognormal"}, "It can have 'normal'"),
        ("X -> Y", {"Y": "gaussian"}, "Unknown kind"),
    ],
)
def test_mistakes(graph, chosen, message):
    with pytest.raises(ScmsimError, match=message):
        SCM.fit(graph, CLINIC.sample(200, 0), mechanisms=chosen)


SHIFTED = SCM(
    {
        "U": Normal(0, 1),
        "Y": Normal(0.2, 1),
        "N": Categorical([0, 1], [0, 100]),
        "M": Missing("N", when=lambda U: U > 0),
    },
    ["U"],
)


def z_interval(rows):
    return rows["Y"].mean() + np.array([0, -1.96, 1.96]) / len(rows) ** 0.5


def fragile(rows, rng):
    if "U" in rows or rng.random() < 0.25:
        raise ValueError("singular")
    rows["Y"] = 1e6
    return (rows["N"] * rows["M"]).mean() / 10**4


def studied(n=100, repetitions=2000, truth=0.2):
    return EstimatorStudy(
        SHIFTED, {"fragile": fragile, "z": z_interval}, truth=truth, n=n, repetitions=repetitions
    )


def test_an_estimators_figures_are_the_closed_forms():
    results = studied().run()
    table = results.summary()
    expected = {
        "bias": 0,
        "sd": 0.1,
        "rmse": 0.1,
        "coverage": 0.95,
        "power": stats.norm.sf([1.96 - 2, 1.96 + 2]).sum(),
    }
    for name, value in expected.items():
        assert table.loc["z", name] == approx(value, abs=SIGMAS * table.loc["z", f"{name}_stderr"])
    assert table.loc["z", ["bias_stderr", "rmse_stderr"]].tolist() == approx(
        [0.1 / 2000**0.5, 0.1 / 4000**0.5], rel=0.1
    )
    assert table.loc["fragile", ["bias", "failures"]].tolist() == approx(
        [0.8, 0.25], abs=SIGMAS * 0.01
    )
    assert "ValueError: singular" in results.notes[0]
    assert (
        results.estimates.query("estimator == 'z'")["estimate"].iloc[7]
        == studied().rows(7)["Y"].mean()
    )


def test_estimators_are_stored_swept_and_sent_to_workers(tmp_path, command):
    whole = studied(repetitions=300).run().estimates
    studied(repetitions=150).run(out=tmp_path / "a")
    with ThreadPoolExecutor(2) as pool:
        assert (
            studied(repetitions=300).run(executor=pool, out=tmp_path / "a").estimates.equals(whole)
        )
    assert load(tmp_path / "a").estimates.equals(whole)
    assert command("report", str(tmp_path / "a"))[0] == 0
    for change, message in (({"n": 50}, "n was 100"), ({"truth": 0}, "the truth")):
        with pytest.raises(ScmsimError, match=message):
            studied(**change).run(out=tmp_path / "a")
    swept = Sweep(studied, {"n": [25, 100], "repetitions": [50]}).run(
        out=tmp_path / "b", stderr=0.015
    )
    assert swept.summary()["bias_stderr"].max() <= 0.015
    assert load(tmp_path / "b").cell(n=25).summary().equals(swept.cell(n=25).summary())
    assert len(swept.plot(tmp_path / "b.png").axes) == 4


def test_an_estimator_that_never_works():
    with pytest.warns(ScmsimWarning, match="failed in 5 of 5.*KeyError: 'U'"):
        EstimatorStudy(SHIFTED, {"a": lambda rows: rows["U"].mean()}, 0, 10, 5).run()
    with pytest.raises(ScmsimError, match=r"must return a number, or \(estimate"):
        EstimatorStudy(SHIFTED, {"a": lambda rows: (1, 2)}, 0, 10, 5).run()


def test_agents_bin_a_fitted_age_or_regress_on_it():
    generator = np.random.default_rng(0)
    age, arm = generator.integers(25, 75, 3000), generator.integers(2, size=3000)
    table = pd.DataFrame({"age": age, "X": arm, "Y": generator.normal(age / 10 + arm)})
    world = SCM.fit("age -> Y, X -> Y", table)
    bandit = Bandit(world, treatment="X", outcome="Y", context=["age"])
    study = Study(bandit, {"bins": Thompson(bins=4), "line": LinearThompson()}, 500, 20)
    assert study.trace(0, "bins").posteriors["age"].nunique() == 4
    assert study.run().regret["line"].mean() < 30
    assert set(world.sample(1000, seed=0)["age"]) <= set(age)
