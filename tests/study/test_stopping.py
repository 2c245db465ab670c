"""Looks, stopping rules and measures."""

import numpy as np
import pytest
from checks import SIGMAS, assert_mean
from open_loop_bandits import two_arms
from pytest import approx
from scipy import stats

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Normal,
    ScmsimError,
    Study,
    Sweep,
    agents,
    load,
)
from scmsim.scenarios import adaptive_trial


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_simons_design(rate):
    first = stats.binom.pmf(np.arange(2, 11), 10, rate)
    succeeds, treated = (
        first @ stats.binom.sf(5 - np.arange(2, 11), 19, rate),
        10 + 19 * first.sum(),
    )
    assert succeeds == approx({0.1: 0.04709, 0.3: 0.80506}[rate], abs=1e-5)
    rules = {
        "looks": [10],
        "stop": lambda run: run.total.sum() <= 1,
        "measures": {"wins": lambda run: run.total.sum() > 5},
    }
    results = Study(two_arms(rate, rate), {"a": agents.Random()}, 29, 40_000, **rules).run()
    assert_mean(results.measures["wins"], succeeds)
    assert_mean(results.measures["trials"], treated)
    assert results.summary().loc["a", "wins_stderr"] == approx(results.measures["wins"].sem())


def test_all_results_end_where_a_repetition_stops():
    world = SCM({"X": Bernoulli(0.5), "Y": Normal(lambda X: 1e9 + X, 2)})
    bandit, looks = Bandit(world, treatment="X", outcome="Y", good="lower"), [33, 410]
    rules = {
        "stop": lambda run: run.n[0] > run.trial / 2,
        "measures": {"sd": lambda run: run.sd[1]},
    }
    study = Study(bandit, {"a": agents.Random()}, 700, 40, looks=looks, **rules)
    results, log = study.run(), study.log(repetitions=40)
    by_arm = log.groupby(["repetition", "X"])["Y"]
    assert set(results.measures["trials"]) == {33, 410, 700}
    assert results.arms["n"].tolist() == by_arm.size().tolist()
    assert results.arms["mean"].tolist() == approx(by_arm.mean().tolist(), abs=1e-5)
    assert results.measures["sd"].tolist() == approx(by_arm.std()[:, 1].tolist(), rel=1e-5)
    assert results.regret["a"].tolist() == log.groupby("repetition")["X"].sum().tolist()
    assert results.curves["regret"].iloc[-1] == approx(results.regret["a"].mean())
    assert results.simple_regret["a"].tolist() == by_arm.mean().unstack().idxmin(axis=1).tolist()
    assert len(study.trace(0).trials) == results.measures["trials"][0]


def test_a_stopping_rule_sees_only_the_outcomes_that_are_known():
    known = set()
    rules = {
        "stop": lambda run: known.add((run.trial, run.n.sum())) or run.trial == 30,
        "measures": {
            "all": lambda run: run.n.sum(),
            "as known": lambda run: known == {(10, 0), (30, 18)},
        },
    }
    results = Study(
        two_arms(), {"a": agents.Thompson()}, 50, 5, delay=12, looks=[10, 30], **rules
    ).run()
    assert results.measures["as known"].all()
    assert set(results.measures["all"]) == {30}


def test_measures_are_swept_stored_and_made_precise(tmp_path):
    sweep = Sweep(adaptive_trial.study, {"design": ["fixed", "group-sequential"]})
    results = sweep.run(out=tmp_path / "a", stderr={"reject": 0.003})
    assert (
        results.summary()["reject_stderr"].max()
        <= 0.003
        < 1e-4 * results.summary()["repetitions_run"].min() / 300
    )
    stored = load(tmp_path / "a")
    for table in ("measures", "arms", "simple_regret"):
        assert getattr(stored, table).equals(getattr(results, table))
    assert list(stored.measures)[:5] == ["design", "agent", "repetition", "trials", "reject"]


def test_a_fault_in_a_measure_keeps_what_is_stored(tmp_path):
    def study(repetitions):
        return Study(
            two_arms(),
            {"a": agents.Random()},
            15,
            repetitions,
            measures={"m": lambda run: 1 / int(run.n[0])},
        )

    before = study(10).run(out=tmp_path / "a").measures
    with pytest.raises(
        ScmsimError, match=r"(?s)measure 'm' raised ZeroDivisionError.*repetition \d.*1 / int"
    ):
        study(500_000).run(out=tmp_path / "a")
    assert study(10).run(out=tmp_path / "a").measures.equals(before)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"looks": [50, 300]}, "300 is past the horizon of 100"),
        ({"stop": lambda run: True}, "needs looks="),
        ({"looks": [5], "stop": lambda run: run.n > 2}, "It must return True or False"),
        ({"looks": [5], "stop": lambda run: None}, "returned None at trial 5 of repetition 0"),
        ({"measures": {"m": lambda run: run.mean}}, "must return one number"),
        ({"measures": {"regret": lambda run: 1}}, "cannot be called 'regret'"),
    ],
)
def test_mistakes(rules, message):
    with pytest.raises(ScmsimError, match=message):
        Study(two_arms(), {"a": agents.Random()}, 100, 3, **rules).run()


@pytest.mark.parametrize("horizon", [40, 1000])
def test_the_curve_of_optimal_choices_counts_only_repetitions_that_still_run(horizon):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.4 + 0.2 * X)})
    ruled = {"looks": [12, 23], "stop": lambda run: run.total.sum() % 2 == 0}
    bandit = Bandit(world, treatment="X", outcome="Y")
    curves = Study(bandit, {"a": agents.Random()}, horizon, 4000, **ruled).run().curves
    assert (abs(curves["optimal_rate"] - 0.5) < SIGMAS * curves["optimal_stderr"]).all()
    choices = 4000 / 4 * max(1, horizon // 200)
    assert curves["optimal_stderr"].iloc[-1] == approx(0.5 / choices**0.5, rel=0.1)
