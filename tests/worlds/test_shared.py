"""Variables that are drawn once for a sample, a repetition or a cluster."""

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
    Clock,
    EstimatorStudy,
    IndividualEffects,
    Normal,
    ScmsimError,
    Shared,
    Study,
    Uniform,
    agents,
    evaluate_policy,
    load,
)
from scmsim.nets import simulate_patients
from scmsim.scenarios import ten_arms
from scmsim.trial import HIRCT, Records

NESTED = SCM(
    {
        "level": Shared(Normal(10, 1)),
        "region": Shared(Normal(lambda level: level, 2), every=60),
        "site": Shared(Normal(lambda region: region, 3), every=20),
        "kind": Shared(Categorical([0.5, 0.5], ["a", "b"]), every=7),
        "X": Bernoulli(0.5),
        "Y": Normal(lambda site, X: site + X, 4),
    }
)


def test_draws_go_with_the_units_numbers_however_a_sample_is_cut():
    rows = NESTED.sample(300_000, 0)
    for name, every in {"level": len(rows), "region": 60, "site": 20, "kind": 7}.items():
        assert (rows.groupby(rows.index // every)[name].nunique() == 1).all()
    assert_mean((rows["site"] - rows["region"])[::20] ** 2, 9)
    assert_mean((rows["Y"] - rows["site"] - rows["X"]) ** 2, 16)
    assert NESTED.sample(100, 0, start=131_050, threads=1).equals(rows[131_050:131_150])


def test_a_query_averages_over_the_draw_unless_it_is_given():
    spread = NESTED.expectation(lambda site: (site - 10) ** 2, method="sample", n=100_000)
    assert abs(spread - 14) < SIGMAS * spread.stderr < 0.5
    given = NESTED.expectation("site", given={"level": 7})
    assert abs(given - 7) <= SIGMAS * given.stderr


def test_a_mean_of_clustered_rows_has_the_variance_of_its_design():
    study = EstimatorStudy(NESTED, {"mean": lambda rows: rows["Y"].mean()}, 10.5, 120, 1000)
    row = study.run().summary().loc["mean"]
    assert abs(row["sd"] - (1 + 4 / 2 + 9 / 6 + 16.25 / 120) ** 0.5) < SIGMAS * row["sd_stderr"]


@pytest.mark.parametrize("repetitions", [1500, pytest.param(40_000, marks=pytest.mark.long)])
def test_the_ten_armed_figures(repetitions):
    (table,) = ten_arms.replicate(repetitions).values()
    errors = {"Random": 0, "UCB1": 0.5, "EpsilonGreedy": 0.5, "Thompson": 0.35, "KLUCB": 0.34}
    expected = table["published"].fillna({"Thompson": 23.7, "KLUCB": 25.4})
    assert (
        (table["ours"] - expected).abs() < 3 * np.hypot(table["stderr"], pd.Series(errors))
    ).all()


@pytest.mark.parametrize("options", [{}, {"yardstick": "fixed"}, {"state": []}])
def test_all_is_measured_from_the_repetitions_own_best_arm(options, tmp_path):
    bandit = Bandit(ten_arms.world(3), treatment="X", outcome="Y", **options)
    study = Study(bandit, {"a": agents.UCB1(), "b": agents.Oracle()}, 90, 300)
    results = study.run(out=tmp_path)
    gaps = results.draws.max(axis=1).to_numpy()[:, None] - results.draws.to_numpy()
    for name in study.agents:
        pulls = results.arms.query("agent == @name")["n"].to_numpy().reshape(-1, 3)
        named = results.measures.query("agent == @name")["recommended"]
        assert results.regret[name].tolist() == approx((gaps * pulls).sum(axis=1))
        assert results.simple_regret[name].tolist() == approx(gaps[np.arange(300), named])
        assert results.summary()["optimal_rate"][name] == approx(pulls[gaps == 0].mean() / 90)
    assert study.trace(7, "a").trials["p2"].unique().tolist() == [results.draws["p2"][7]]
    assert load(tmp_path).draws.equals(results.draws)
    assert load(tmp_path).simple_regret.equals(results.simple_regret)


def test_a_draw_of_labels_beside_a_context(tmp_path):
    world = SCM(
        {
            "best": Shared(Categorical([0.5, 0.5], ["a", "b"])),
            "C": Bernoulli(0.25),
            "X": Categorical([0.5, 0.5], ["a", "b"]),
            "Y": Bernoulli(lambda X, best, C: 0.3 + 0.4 * ((X == best) != C)),
        }
    )
    bandit = Bandit(world, treatment="X", outcome="Y", context=["C"])
    Study(bandit, {"a": agents.Random()}, 20, 500).run(out=tmp_path)
    results = load(tmp_path)
    is_wrong = results.measures["recommended"] != results.draws["best"]
    assert results.simple_regret["a"].tolist() == approx((0.2 * is_wrong).tolist())
    assert_mean(results.regret["a"], 4)


BANDIT = Bandit(NESTED, treatment="X", outcome="Y")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SCM({"U": Normal(0, 1), "S": Shared(Normal(lambda U: U, 1))}), "its parent 'U'"),
        (lambda: SCM({"t": Clock(), "S": Shared(Normal(lambda t: t, 1), 5)}), "its parent 't'"),
        (lambda: NESTED.extend({"S": Shared(Normal(lambda site: site, 1), 60)}), "parent 'site'"),
        (lambda: SCM({"S": Shared(lambda: 1)}), "one distribution"),
        (lambda: SCM({"S": Shared(Uniform(0, 1), every=0)}), "every"),
        (lambda: NESTED.sample(5, given={"X": 1}), "they share"),
        (lambda: NESTED.counterfactual(NESTED.sample(2)[["Y"]], do={"X": 1}), "one row at a time"),
        (lambda: HIRCT(BANDIT, 10), "they share"),
        (lambda: Records(BANDIT, experimental=10), "they share"),
        (lambda: simulate_patients(NESTED, n=10, treatment="X", outcome="Y"), "they share"),
        (lambda: ten_arms.study().bandit.value(), "draws anew"),
        (lambda: ten_arms.study().bandit.describe(), "draws anew"),
    ],
)
def test_what_would_take_its_units_as_independent_is_refused(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()


@pytest.mark.parametrize("good", ["higher", "lower"])
@pytest.mark.parametrize("family", [Bernoulli, lambda mean: Normal(mean, lambda q: 1 + q)])
def test_each_repetitions_table_of_rewards_gives_the_outcomes_of_its_log(family, good):
    shared = {"p": Shared(Uniform(0, 1)), "q": Shared(Uniform(0, 1))}
    outcome = family(lambda X, p, q: (p, q, 0.5)[X])
    world = SCM(shared | {"X": Categorical([1 / 3] * 3), "Y": outcome})
    bandit = Bandit(world, treatment="X", outcome="Y", good=good)
    study = Study(bandit, {"a": agents.Thompson()}, 40, 9)
    log, results, pick = (
        study.log(repetitions=9),
        study.run(),
        getattr(np, "max" if good == "higher" else "min"),
    )
    best = pick([log["p"], log["q"], np.full(len(log), 0.5)], axis=0)
    lost = (best - log["Y"]).groupby(log["repetition"]).sum() * (1 if good == "higher" else -1)
    assert results.realized_regret["a"].to_numpy() == approx(lost.to_numpy())


def test_a_truth_is_asked_of_the_repetitions_own_draw():
    equations = {"b": Shared(Normal(1, 2)), "X": Bernoulli(0.5), "Y": lambda X, b: b * X}
    estimators = {"gap": lambda rows: rows["Y"][rows["X"] == 1].mean()}
    study = EstimatorStudy(SCM(equations, ["b"]), estimators, lambda w: w.effect("X", "Y"), 40, 9)
    assert study.run().summary().loc["gap", "rmse"] == approx(0, abs=1e-12)


def test_individual_effects_go_by_the_patients_index_and_need_no_clock():
    equations = {"C": Normal(0, 1), "X": Bernoulli(0.5), "Y": Normal(lambda X, C: X * C, 1)}
    models, truth = (
        {"a": lambda rows: lambda new: new["C"].sort_values()},
        IndividualEffects("X", "Y"),
    )
    assert EstimatorStudy(SCM(equations), models, truth, 9, 2).run().summary()["pehe"]["a"] == 0
    with pytest.raises(ScmsimError, match="clock 'C'"):
        EstimatorStudy(SCM(equations | {"C": Clock()}), models, truth, 9, 2).run()


def test_a_logs_repetitions_are_clusters_where_their_worlds_differ():
    outcome = Bernoulli(lambda X, q: q if X else 0.5)
    world = SCM({"q": Shared(Uniform(0, 1)), "X": Bernoulli(0.5), "Y": outcome}, ["q"])
    study = Study(Bandit(world, treatment="X", outcome="Y"), {"a": agents.Random()}, 200, 20)
    roles = {"treatment": "X", "outcome": "Y", "propensity": "propensity"}
    row = evaluate_policy(study.log(repetitions=20), {"one": 1}, **roles).table.loc["one"]
    assert row["high"] - row["low"] == approx(2 * 2.09 * study.run().draws["q"].sem(), rel=0.2)


def test_simple_regret_leaves_out_an_arm_that_the_draw_rules_out():
    equations = {"q": Shared(Uniform(0, 1)), "X": Categorical([0.4, 0.3, 0.3]), "Y": lambda X: X}
    bandit = Bandit(SCM(equations), treatment="X", outcome="Y", allowed={2: lambda q: q > 0.5})
    assert Study(bandit, {"a": agents.Random()}, 60, 20).run().simple_regret["a"].max() == 0
